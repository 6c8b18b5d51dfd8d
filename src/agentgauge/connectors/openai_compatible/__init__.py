"""A model behind a chat completions API, made an agent by a tool loop."""
