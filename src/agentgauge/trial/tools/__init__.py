"""A task's own tools: the processes that run them, and how a trial reaches them."""
