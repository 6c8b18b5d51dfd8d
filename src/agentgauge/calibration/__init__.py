"""Holds a run's verdicts against people's labels."""
