"""Programs that run in the sandbox, on any Python from 3.8. They cannot import agentgauge."""
