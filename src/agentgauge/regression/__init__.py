"""History, trend, comparison and the gate."""
