"""Answers a model's requests from an earlier trial, for as long as they are the same."""
