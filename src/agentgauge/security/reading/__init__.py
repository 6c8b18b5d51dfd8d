"""Static analysis of tool calls, shell scripts and code: what they would do, without running them."""
