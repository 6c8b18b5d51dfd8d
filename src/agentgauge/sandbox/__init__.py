"""Runs a trial's processes in confinement, and prepares and tracks its workspace."""
