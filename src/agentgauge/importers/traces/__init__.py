"""Turns a recorded conversation into a task."""
