"""Runs trials in other processes: on this machine, or on the nodes of a Ray cluster with no shared disk."""
