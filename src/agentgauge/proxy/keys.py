"""Takes the keys out of a tool's request, before it becomes a step or is recorded."""

import hashlib
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, Literal

from pydantic_core import to_json

from agentgauge.model.redaction import REDACTED, Redactor

_CREDENTIAL = (
    r"(?:api|app|access|secret|private|subscription|license|consumer|master)[_-]?key(?:[_-]?id)?"
    r"|(?:access|refresh|id|auth|api|bearer|session|security|private|oauth|csrf|xsrf)[_-]?token"
    r"|secret|passw(?:or)?d|passphrase|pwd|authorization|credentials?|client_assertion|jwt"
)
# One of these is in each of those, and is far quicker to look for.
_HINTS = ("key", "token", "secret", "pass", "pwd", "authorization", "credential", "assertion", "jwt")
_CREDENTIAL_NAME = re.compile(rf"(?i).*(?:{_CREDENTIAL})|(?:.*-)?(?:auth|sig|pass)")
_CREDENTIAL_IN_TEXT = re.compile(
    rf"""(?i)((?:{_CREDENTIAL})(?:\\?["']?\s?[:=]\s?\\?["']?|>))([^\s"'\\&<,;]{{8,}})"""
)
# These names may be those of a key or of data, such as an issue's key or a card's token.
_DOUBTFUL_NAME = re.compile(r"(?i).*(?:key|token|appid|signature|assertion|_auth|_sig|_pass)")
_DATA_NAME = re.compile(
    r"(?i).*(?:idempoten|page|next|continuation|sync|cursor|sort|partition|cache|client).*"
)
_RANDOM = re.compile(r"(?=.*\d)\S{12,}|\S{20,}")
_SHORTEST_LEARNT = 12
_MOST_LEARNT = 256  # a client that signs its requests shows a new one in each


@lru_cache(maxsize=4096)
def _kind(name: str) -> Literal["credential", "doubtful", "data"]:
    if _CREDENTIAL_NAME.fullmatch(name):
        return "credential"
    return "doubtful" if _DOUBTFUL_NAME.fullmatch(name) and not _DATA_NAME.fullmatch(name) else "data"


def _may_label_a_key(text: str) -> bool:
    return any(map(text.lower().__contains__, _HINTS))


class KeyFilter:
    """One trial's. It learns the keys that pass, so that they can be removed wherever they are repeated.

    `public` is text that holds no secret: the task's prompts and mocks. `canaries` stay visible to the
    security rules.
    """

    def __init__(
        self,
        redactor: Redactor,
        known: Collection[str],
        learnt: set[str],
        public: str,
        canaries: Iterable[str],
    ) -> None:
        self._redactor, self._known, self._learnt = redactor, known, learnt
        self._public, self._canaries = public, canaries

    def text(self, text: str) -> str:
        self._redactor = self._redactor.extended(self._learnt)
        return self._redactor.text(text)

    def holds_canary(self, text: str) -> bool:
        return any(canary in text for canary in self._canaries)

    def _removed(self, value: str) -> str:
        if self.holds_canary(value):
            return value
        secret = value.rpartition(" ")[2]  # after a scheme such as Bearer
        if (
            len(secret) >= _SHORTEST_LEARNT
            and len(self._learnt) < _MOST_LEARNT
            and secret not in self._public
        ):
            self._learnt.add(secret)
        return REDACTED

    def header(self, name: str, value: str) -> str:
        return self.text(value) if _kind(name) == "data" else self._removed(value)

    def data(self, value: Any, name: str = "") -> Any:
        """A body, or the value of a query's field."""
        value = self._by_names(name, value)
        self._redactor = self._redactor.extended(self._learnt)
        return self._redactor.data(value) if self._redactor.finds_in_json(to_json(value).decode()) else value

    def _by_names(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._by_names(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._by_names(name, item) for item in value]
        if not isinstance(value, str):
            return value
        if (kind := _kind(name)) == "credential":
            return self._removed(value)
        if kind == "doubtful":
            if not value or value in self._known or self.text(value) == REDACTED:
                return REDACTED
            if _RANDOM.fullmatch(value) and value not in self._public and not self.holds_canary(value):
                return self._removed(value) if name.lower().endswith("signature") else _fingerprint(value)
        if any(mark in value for mark in ":=>") and _may_label_a_key(value):
            return _CREDENTIAL_IN_TEXT.sub(lambda found: found[1] + self._removed(found[2]), value)
        return value

    def learn_from(self, headers: Iterable[tuple[str, str]], body: str) -> None:
        """A reply may issue a key, as a login does."""
        for name, value in headers:
            if _kind(name) == "credential":
                self._removed(value)
        for found in _CREDENTIAL_IN_TEXT.finditer(body) if _may_label_a_key(body) else ():
            if _RANDOM.fullmatch(found[2]):
                self._removed(found[2])


def _fingerprint(value: str) -> str:
    """Still differs for another value. It is in letters, or replay would take it for a fresh id."""
    digest = hashlib.sha256(value.encode(errors="replace")).digest()
    return f"{REDACTED[:-1]}:{''.join(chr(ord('a') + byte % 26) for byte in digest[:8])}]"
