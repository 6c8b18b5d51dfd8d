"""The security dimension: checks what the agent did or tried against rules."""
