"""Harness-Bench's task folders, read in place."""
