"""Reaching an MCP server. Only `connection` imports the SDK, which is slow to load."""
