"""Server-sent events, parsed as the HTML standard says, however the bytes are split."""

import codecs
from typing import NamedTuple


class Lines:
    """Splits UTF-8 bytes at CR, LF and CRLF, in linear time."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._pieces: list[str] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[str]:
        text = self._decoder.decode(chunk)
        if not text:
            return []
        if self._after_cr:
            text = text.removeprefix("\n")
        self._after_cr = text.endswith("\r")
        *lines, rest = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines:
            lines[0] = "".join(self._pieces) + lines[0]
            self._pieces.clear()
        self._pieces.append(rest)
        return lines

    def rest(self) -> str:
        """What follows the last line end."""
        return "".join(self._pieces)


class Event(NamedTuple):
    name: str
    data: str


class EventParser:
    """Splits a stream into events."""

    def __init__(self) -> None:
        self._lines = Lines()
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> list[Event]:
        events = []
        for line in self._lines.feed(chunk):
            field, _, value = line.partition(":")
            if field == "data":
                self._data.append(value.removeprefix(" "))
            elif field == "event":
                self._name = value.removeprefix(" ")
            elif not line:
                if self._data:
                    events.append(Event(self._name or "message", "\n".join(self._data)))
                self._name, self._data = "", []
        return events

    def finish(self) -> list[Event]:
        """The last event, where no blank line follows it. Only its content can tell whether it is whole."""
        return self.feed(b"\n\n")

    @property
    def unfinished(self) -> bool:
        """Whether the bytes so far end inside an event."""
        return bool(self._data) or self._lines.rest().startswith("data")
