"""Grades the answer that a text gives: right or wrong where that is certain, and otherwise unclear."""

LETTERS = "ABCDEFGHIJ"  # of options


class NoClearAnswer(Exception):
    """The text holds nothing of the kind wanted, or several. The message completes "the answer ..."."""
