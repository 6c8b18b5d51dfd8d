"""Stands between an agent and its provider: keeps the key, records steps and usage, retries faults."""
