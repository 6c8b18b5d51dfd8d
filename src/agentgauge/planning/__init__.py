"""Turns config and options into the plan of a run, and finds every error before an agent starts."""
