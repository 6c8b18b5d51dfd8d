"""Modules that run in the sandbox, with only the standard library. `sandbox/rpc.py` sends their source."""
