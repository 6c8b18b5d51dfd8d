"""Names in messages: a few of many, or the nearest to one that is unknown."""

import difflib
from collections.abc import Callable, Iterable, Sequence


def quantity(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listed(names: Sequence[str], most: int = 5, spelled: Callable[[str], str] = repr) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(spelled, names[:most])) + more


def nearest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.5)
    if close:
        return f"did you mean {close[0]!r}?"
    more = ", ..." if len(choices) > 30 else ""
    return f"expected one of: {', '.join(choices[:30])}{more}" if choices else "there are none"
