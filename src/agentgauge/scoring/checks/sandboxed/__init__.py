"""Programs that run in the sandbox, on any Python from 3.8. `sandbox/rpc.py` sends their source."""
