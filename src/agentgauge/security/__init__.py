"""The security dimension: what the agent did or tried, held against rules."""
