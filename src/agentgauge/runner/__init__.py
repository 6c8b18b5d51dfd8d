"""Carries out a planned run, and stores its trials."""
