"""Runs inside the sandbox, where agentgauge may not be installed. It needs the standard library alone."""
