"""An agent that is an HTTP service: AG-UI, or any JSON, NDJSON or SSE through a mapping."""
