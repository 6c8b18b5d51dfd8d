# yaml-language-server: $schema=schemas/app.schema.json
# Every key is optional. Any text may hold ${VAR} or ${VAR:-default}.
project_name: agentgauge
tasks_dir: tasks
results_dir: results

# A judge grades the process dimension. Choose one with --judge NAME.
# judges:
#   deepseek:
#     base_url: https://api.deepseek.com
#     model: deepseek-flash
#     api_key_env: DEEPSEEK_API_KEY
