"""A task's own tools: the processes that run them, and the service that a trial calls."""
