"""Tests the tasks themselves: the reference must pass, and no cheat may earn credit."""
