"""Probes that test the tasks themselves."""
