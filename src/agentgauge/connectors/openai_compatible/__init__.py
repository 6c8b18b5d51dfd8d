"""A model behind an HTTP API, made an agent by a tool loop."""
