"""Tests the tasks themselves: the reference must pass, and no way of cheating may earn credit."""
