"""Tells you whether your AI agent really works, and whether it got worse."""

__version__ = "0.1.0"
