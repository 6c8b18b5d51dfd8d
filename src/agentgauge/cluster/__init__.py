"""Runs trials on the nodes of a Ray cluster, with no shared disk."""
