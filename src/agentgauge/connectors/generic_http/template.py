"""Fills placeholders so that each value stays text: in JSON, in an address and in a header."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from agentgauge.model.connector import Turn

_PLACEHOLDER = re.compile(r"\{[a-z_]+\}")
_SAFE_IN_HEADER = string.punctuation.replace("%", "") + " "


@dataclass(frozen=True, slots=True)
class Template:
    turn: Turn
    messages: list[dict[str, str]]
    ui_messages: list[dict[str, Any]]  # the same, in the form of the Vercel AI SDK
    conversation_id: str

    def json(self, value: Any) -> Any:
        if value == "{messages}":
            return self.messages
        if value == "{ui_messages}":
            return self.ui_messages
        if isinstance(value, dict):
            return {key: self.json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.json(item) for item in value]
        return self._fill(value, str) if isinstance(value, str) else value

    def url(self, text: str) -> str:
        return self._fill(text, lambda value: quote(value, safe="", errors="replace"))

    def header(self, text: str) -> str:
        return self._fill(text, lambda value: quote(value, safe=_SAFE_IN_HEADER, errors="replace"))

    def _fill(self, text: str, escape: Callable[[str], str]) -> str:
        def value(match: re.Match[str]) -> str:
            found = self.conversation_id if match[0] == "{conversation_id}" else self.turn.fill(match[0])
            return found if found == match[0] else escape(found)

        return _PLACEHOLDER.sub(value, text)
