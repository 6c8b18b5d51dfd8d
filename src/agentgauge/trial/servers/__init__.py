"""Agents that are servers: the copies that agentgauge starts, and lends to one trial at a time."""
