"""τ-bench and its successor, read in place from a checkout."""
