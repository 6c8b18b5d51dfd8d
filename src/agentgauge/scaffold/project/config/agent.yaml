# yaml-language-server: $schema=schemas/agent.schema.json
agents:
  my-agent:
    connector: local_process
    params:
      command: python
      args:
        - "{project_root}/my_agent.py"
        - "{prompt_file}"
        - "{sandbox}/trace-round{round}.jsonl"
      cwd: "{workspace}"
      trace_file: "{sandbox}/trace-round{round}.jsonl"
      # Beside these, only PATH, locale, proxy and CA variables reach the agent.
      # env: {MY_SETTING: "${MY_SETTING}"}

  # Your own agent, unchanged. The gateway records its tool calls, tokens and cost, and keeps the real key.
  # my-bot:
  #   connector: local_process
  #   params: {command: .venv/bin/python, args: [-m, mybot, "{prompt}"], cwd: "{project_root}"}
  #   gateway: openai    # or anthropic, gemini, deepseek..., or a list of them

  # my-model:
  #   connector: openai_compatible
  #   model_id: deepseek-v4-flash
  #   params: {base_url: "https://api.deepseek.com", api_key_env: DEEPSEEK_API_KEY}

  # my-service:
  #   connector: generic_http
  #   params: {base_url: "http://127.0.0.1:9000/agent"}
