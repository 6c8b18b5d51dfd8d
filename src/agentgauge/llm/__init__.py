"""Talking to models: endpoints, the dialects of their APIs, faults, usage and prices."""
