"""Follows the trace files of one trial from round to round."""

import contextlib
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from agentgauge.connectors.traces import atif, messages
from agentgauge.connectors.traces.steps import named_kind, step_of, unreadable
from agentgauge.llm.usage import since
from agentgauge.model.connector import Recorder
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind, Usage
from agentgauge.support.loose_json import DECODER, parse, storable
from agentgauge.support.pacing import offload, taking_turns
from agentgauge.support.untrusted_files import open_inside

MAX_FILE_BYTES = 256 << 20
MAX_LINES = 1_000_000
MAX_LINE_BYTES = 8 << 20
MAX_DOCUMENT_BYTES = 64 << 20
_SPACE = re.compile(r"\s*")
_OVERLAP_BYTES = 4096  # so that a command which straddles two pieces of a line is whole in one


@dataclass(frozen=True, slots=True)
class _Mark:
    """How a file stood when it was last read."""

    size: int
    digest: bytes
    modified: int


class TraceFiles:
    def __init__(self, root: Path, recorder: Recorder) -> None:
        self._root = root
        self._recorder = recorder
        self._marks: dict[str, _Mark] = {}
        self._history: list[int] = []  # the steps of the last whole document, as hashes
        self._history_usage = Usage()
        self._messages = messages.MessageReader()
        self._held: list[Step] = []  # of chat messages, until it is known whether an answer ends them

    async def read(self, path: str, *, again: bool) -> None:
        """Emit the steps that are new in the file. `again` says that a later round may use it too."""
        try:
            with open_inside(self._root, path) as file:
                size = os.fstat(file.fileno()).st_size
                with self._recorder.paused():
                    await offload(lambda: self._read(file, path, size, again), size)
        except FileNotFoundError:
            self._recorder.trace_missing(path)
        except OSError as error:
            message = Reason("the trace file {path} cannot be read: {error}", path=path, error=error.strerror)
            raise TrialError(Failure.AGENT_ERROR, message) from None

    def _read(self, file: BinaryIO, path: str, size: int, again: bool) -> None:
        file.seek(self._unread_from(file, path, size))
        try:
            self._read_lines(file, path, size)
        finally:
            self._release()
        if again:
            # File times are coarse, so an older one is set to tell a quick rewrite from no change.
            modified = os.fstat(file.fileno()).st_mtime_ns - 10**9
            with contextlib.suppress(OSError):
                os.utime(file.fileno(), ns=(modified, modified))
            size = file.tell()
            self._marks[path] = _Mark(size, _digest(file, size), os.fstat(file.fileno()).st_mtime_ns)

    def _unread_from(self, file: BinaryIO, path: str, size: int) -> int:
        mark = self._marks.get(path)
        if mark is None or size < mark.size or _digest(file, mark.size) != mark.digest:
            return 0
        rewritten = size == mark.size and os.fstat(file.fileno()).st_mtime_ns != mark.modified
        return 0 if rewritten else mark.size

    def _read_lines(self, file: BinaryIO, path: str, size: int) -> None:
        start, first = file.tell(), True
        # A process left in the background may go on writing for ever.
        lines = iter(lambda: file.readline(MAX_LINE_BYTES) if file.tell() < size else b"", b"")
        for line_number, line in enumerate(taking_turns(lines), 1):
            _require_within_limits(file, line_number)
            if not (text := _text(line).strip()):
                continue
            try:
                value = parse(text)
            except ValueError as error:
                if first and self._read_documents(file, start, size):
                    return
                self._release()
                if _is_cut(line):
                    self._read_long_line(file, line, f"{path}:{line_number}")
                else:
                    self._recorder.emit(unreadable(text, f"{path}:{line_number}: {error}", named_kind(text)))
            else:
                self._emit(value)
            first = False

    def _read_documents(self, file: BinaryIO, start: int, size: int) -> bool:
        """Whether the rest of the file is JSON that is not laid out a value a line, such as indented ATIF."""
        if size - start > MAX_DOCUMENT_BYTES:
            return False
        text, place, values = _text(os.pread(file.fileno(), size - start, start)).strip(), 0, []
        try:
            while place < len(text):
                value, end = DECODER.raw_decode(text, place)
                values.append(storable(value))
                place = space.end() if (space := _SPACE.match(text, end)) else end
        except (ValueError, RecursionError):
            return False
        for value in values:
            self._emit(value)
        file.seek(size)
        return True

    def _emit(self, value: Any) -> None:
        if atif.is_trajectory(value):
            steps, usage = atif.read(value)
            items = [(step, False) for step in steps]
        elif listed := (value, Usage()) if isinstance(value, list) else messages.unwrap(value):
            items, usage = [item for entry in listed[0] for item in self._steps(entry)], listed[1]
            if any(step.usage for step, _ in items):
                usage = Usage()
        else:
            self._add(self._steps(value))
            return
        # A document that is written anew each round may hold the earlier rounds too.
        history = [hash(step.model_dump_json()) for step, _ in items]
        known = len(self._history)
        continues = 0 < known < len(history) and history[:known] == self._history
        self._recorder.charge(since(usage, self._history_usage) if continues else usage)
        self._history, self._history_usage = history, usage
        self._add(items[known if continues else 0 :])

    def _steps(self, entry: Any) -> list[tuple[Step, bool]]:
        """The steps of one entry, each with whether it comes from a chat message."""
        steps = self._messages.steps(entry)
        return [(step_of(entry), False)] if steps is None else [(step, True) for step in steps]

    def _add(self, items: list[tuple[Step, bool]]) -> None:
        for step, from_message in items:
            if from_message:
                self._held.append(step)
            else:
                self._release()
                self._recorder.emit(step)

    def _release(self) -> None:
        held, self._held = self._held, []
        for step in messages.without_remarks(held):
            self._recorder.emit(step)

    def _read_long_line(self, file: BinaryIO, piece: bytes, place: str) -> None:
        cause = f"{place}: longer than {MAX_LINE_BYTES >> 20} MB, so kept as pieces of text"
        kind, overlap = StepKind.TOOL_CALL, b""
        while piece:
            _require_within_limits(file)
            text = (overlap + piece).decode(errors="replace")
            kind = named_kind(text, kind)
            self._recorder.emit(unreadable(text, cause, kind))
            overlap = piece[-_OVERLAP_BYTES:]
            piece = file.readline(MAX_LINE_BYTES) if _is_cut(piece) else b""


def _require_within_limits(file: BinaryIO, lines: int = 0) -> None:
    if lines > MAX_LINES or file.tell() > MAX_FILE_BYTES:
        limits = f"{MAX_LINES:,} lines or {MAX_FILE_BYTES >> 20} MB"
        raise TrialError(Failure.LIMIT, Reason("the trace file is longer than {limit}", limit=limits))


def _text(content: bytes) -> str:
    return content.decode(errors="replace").removeprefix("\ufeff")


def _is_cut(line: bytes) -> bool:
    return len(line) == MAX_LINE_BYTES and not line.endswith(b"\n")


def _digest(file: BinaryIO, size: int) -> bytes:
    digest = hashlib.sha256()
    for start in range(0, size, 1 << 20):
        digest.update(os.pread(file.fileno(), min(1 << 20, size - start), start))
    return digest.digest()
