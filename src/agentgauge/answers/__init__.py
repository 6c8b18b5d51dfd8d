"""Finds the answer that a text gives. Checks read agents' answers with it, and sheets their keys.

No reader is told what is expected, so none can favour it.
"""

LETTERS = "ABCDEFGHIJ"  # of options


class NoClearAnswer(Exception):
    """The text commits to nothing, or to several things. The message completes "the answer ..."."""
