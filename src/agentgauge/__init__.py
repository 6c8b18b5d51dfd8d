"""Tells you whether your AI agent really works, and whether it got worse."""
