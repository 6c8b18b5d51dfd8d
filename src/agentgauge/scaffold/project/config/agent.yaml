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
  #   model_id: deepseek-flash
  #   params: {base_url: "https://api.deepseek.com", api_key_env: DEEPSEEK_API_KEY}

  # Your own server, unchanged. `agentgauge init --service` writes a working example.
  # my-service:
  #   connector: generic_http
  #   server: {command: .venv/bin/uvicorn, args: ["app:app", --port, "{port}"], cwd: "{project_root}"}
  #   params: {base_url: "http://127.0.0.1:{port}/chat", request: {message: "{prompt}"}, events: {answer: $.reply}}
  #   gateway: openai
