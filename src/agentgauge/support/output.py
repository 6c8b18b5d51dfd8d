"""Helpers for output: names and counts in messages, safe terminal text, and atomic file writes."""

import contextlib
import difflib
import fcntl
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from agentgauge.support.temporary import DRAFTS, TemporaryFolder


def quantity(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listed(names: Sequence[str], most: int = 5, spelled: Callable[[str], str] = repr) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(spelled, names[:most])) + more


def nearest(word: str, choices: Iterable[str]) -> str:
    """A "did you mean" hint for a message about an unknown name."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.5)
    if close:
        return f"did you mean {close[0]!r}?"
    more = ", ..." if len(choices) > 30 else ""
    return f"expected one of: {', '.join(choices[:30])}{more}" if choices else "there are none"


_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escape control characters other than tab and newline. The result is valid in XML too."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def without_colours(output: str) -> str:
    """A program's output without the codes by which it colours a terminal."""
    return re.sub(r"\x1b\[[\d;:]*m", "", output)


def encodable(text: str) -> str:
    """Text that UTF-8 can hold: surrogate pairs are joined, and a lone one becomes U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(text[: 4 * width].split())
    line = line if line.isprintable() else printable(line)
    return line if len(line) <= width else line[: width - 1] + "…"


def unwritable(path: Path) -> Path | None:
    """The path that prevents writing there, if any: the path itself, or its nearest existing parent."""
    existing = next(place for place in (path, *path.parents) if os.path.lexists(place))
    fits = existing == path or existing.is_dir()
    return None if fits and os.access(existing, os.W_OK) else existing


def append_lines(path: Path, lines: Iterable[str]) -> None:
    """Add to a file that other processes may be adding to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        # If the last line has no newline, add one so that the two do not merge.
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        start = "" if file.read(1) in (b"", b"\n") else "\n"
        file.write((start + "".join(f"{line}\n" for line in lines)).encode())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write a file atomically."""
    if path.is_char_device() or path.is_fifo():  # such as /dev/null, which must stay what it is
        with path.open("w", encoding="utf-8", errors="replace") as file:
            yield file
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFolder(DRAFTS, path.parent) as drafts:
        with (drafts.path / "draft").open("w", encoding="utf-8", errors="replace") as file:
            yield file
        os.replace(file.name, path)
