"""The options of a multiple-choice row, and the letter that its key stands for."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from agentgauge.answers import LETTERS
from agentgauge.answers.choices import parse_letters

_LABEL = r"[(（]?({})[.．)）、:：]\s*"
_LABELLED = re.compile(_LABEL.format("[A-J]") + r"(?s:(.*))")


def listed_in(cell: str) -> Any:
    """The list or object in a cell, as JSON or Python would write it. None for other text."""
    if not cell.startswith(("[", "{")):
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _split(cell: str) -> list[str]:
    found = listed_in(cell)
    if isinstance(found, dict):
        found = found.get("text") or [found[label] for label in sorted(found, key=str)]
    if isinstance(found, list):
        return [str(option).strip() for option in found]
    if _LABELLED.match(cell):
        options, rest = [], cell
        for letter in LETTERS[1:]:
            following = re.search(r"(?<![A-Za-z(（])" + _LABEL.format(letter), rest)
            if not following:
                break
            options.append(rest[: following.start()].strip(" \n,;|，；"))
            rest = rest[following.start() :]
        return [*options, rest]
    separator = next((each for each in "\n|;；" if each in cell), "\n")
    return [option.strip() for option in cell.split(separator)]


def options_in(cells: Sequence[str]) -> list[str]:
    """The texts of A, B and so on, from a cell for each or from one for all."""
    options = _split(cells[0]) if len(cells) == 1 else list(cells)
    while options and not options[-1]:
        options.pop()
    if options and not 1 < len(options) <= len(LETTERS):
        raise ValueError(f"a question has 2 to {len(LETTERS)} options; give each its own line or column")
    if options and options[0][:1] in "A(（":
        labelled = [found for option in options if (found := _LABELLED.match(option))]
        if "".join(found[1] for found in labelled) == LETTERS[: len(options)]:
            return [found[2] for found in labelled]
    return options


def as_lines(options: Sequence[str]) -> str:
    return "".join([f"\n{letter}. {text}" for letter, text in zip(LETTERS, options, strict=False) if text])


def first_position(keys: Iterable[tuple[str, list[str]]]) -> int | None:
    """Whether a table's keys in digits count from 0 or from 1. None where they are the options' texts."""
    numbered = [
        (int(key), key in options, len(options)) for key, options in keys if key.isdecimal() and options
    ]
    if all(is_text for _, is_text, _ in numbered):
        return None
    from_zero = any(position == 0 for position, _, _ in numbered)
    if from_zero == any(position == count for position, _, count in numbered):
        raise ValueError("the keys do not show whether the first option is 0 or 1; write them as letters")
    return 0 if from_zero else 1


def key_letters(key: str, options: Sequence[str], first: int | None) -> str:
    """From letters, a letter with its text, an option's text, or its position counted from `first`."""
    texts = [option.casefold() for option in options]
    letters = key if key in tuple(LETTERS) else parse_letters(key)
    labelled = _LABELLED.match(key)
    if first is not None and key.isdecimal():
        letters = LETTERS[int(key) - first :][:1]
    elif not letters or LETTERS.index(letters[-1]) >= len(options):
        if texts.count(key.casefold()) == 1:
            letters = LETTERS[texts.index(key.casefold())]
        elif labelled and texts[LETTERS.index(labelled[1]) :][:1] == [labelled[2].casefold()]:
            letters = labelled[1]
    if not letters or not all(any(options[LETTERS.index(letter) :][:1]) for letter in letters):
        raise ValueError(f"the expected {key!r} is not one of the row's options")
    return letters
