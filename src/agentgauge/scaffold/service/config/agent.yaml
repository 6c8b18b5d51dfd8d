# yaml-language-server: $schema=schemas/agent.schema.json
agents:
  my-service:
    connector: generic_http
    # How to start it. Each trial that runs at once gets a copy, which is to listen on {port} or $PORT.
    server:
      command: python    # or .venv/bin/uvicorn with ["app:app", --port, "{port}"], or node with [server.js]
      args: [my_service.py]
      cwd: "{project_root}"
      ready: /health
    params:
      base_url: "http://127.0.0.1:{port}/chat"
      request: {message: "{prompt}", session: "{session_id}"}
      events: {answer: $.reply}    # not needed for the streams of AG-UI, the Vercel AI SDK and LangGraph
    # Once it asks a model, this records tool calls, tokens and cost, and keeps the real key out of it:
    # gateway: openai
