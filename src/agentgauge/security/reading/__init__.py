"""Reads tool calls, shell scripts and code, without running them, and says what they would do."""
