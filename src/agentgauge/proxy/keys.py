"""Takes the keys out of a tool's request, before it becomes a step or is recorded."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, Literal

from pydantic_core import to_json

from agentgauge.model.redaction import REDACTED, Redactor, spellings_of
from agentgauge.replay.stand_ins import digest_of, stand_in, without_stand_ins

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
_TOKEN_IN_REPLY = re.compile(
    r"""(?i)(?<![\w-])([\w-]*token)(?:\\?["']?\s?[:=]\s?\\?["']?|>)([^\s"'\\&<,;]+)"""
)
# These names may be those of a key or of data, such as an issue's key or a card's token.
_DOUBTFUL_NAME = re.compile(r"(?i).*(?:key|token|appid|signature|assertion|_auth|_sig|_pass)")
_DATA_NAME = re.compile(
    r"(?i).*(?:idempoten|page|next|continuation|sync|cursor|sort|partition|cache|client).*"
)
_RANDOM = re.compile(r"(?=.*\d)\S{12,}|\S{20,}")
_SCHEME = re.compile(r"(?i)[a-z][a-z0-9-]*(?= )|(?:bearer|basic|token)$")
_NO_VALUE = ("None", "undefined", "null")  # what a program sends when it has lost its key
_SHORTEST_LEARNT, _SHORTEST_ISSUED = 4, 12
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
        self._replies: list[str] = []
        self._sent: dict[str, bool] = {}  # each key, and whether a reply had issued it
        self._tokens: dict[str, bool] = {}  # each in a reply, and whether that was recorded
        self._used_tokens: set[str] = set()

    @property
    def issued(self) -> list[str]:
        """The keys that a recorded reply gave out, and that a request then used."""
        return [key for key, is_issued in self._sent.items() if is_issued]

    def text(self, text: str) -> str:
        self._redactor = self._redactor.extended(self._learnt)
        return self._redactor.text(without_stand_ins(text))

    def holds_canary(self, text: str) -> bool:
        return any(canary in text for canary in self._canaries)

    def _is_secret(self, key: str, shortest: int) -> bool:
        return len(key) >= shortest and key not in self._public and not self.holds_canary(key)

    def _learn(self, key: str) -> None:
        if (
            len(self._learnt) < _MOST_LEARNT
            and REDACTED not in key
            and self._is_secret(key, _SHORTEST_LEARNT)
        ):
            self._learnt.add(key)

    def _removed(self, value: str) -> str:
        """A key that the trial was issued keeps its digest, so that it cannot pass for another user's."""
        key = value.rpartition(" ")[2]  # after a scheme such as Bearer
        if self.holds_canary(value) or (value in _NO_VALUE and value not in self._known):
            return value
        self._learn(key)
        if (
            key not in self._sent
            and len(self._sent) < _MOST_LEARNT
            and self._is_secret(key, _SHORTEST_ISSUED)
        ):
            found = (each in reply for reply in self._replies for each in spellings_of(key))
            self._sent[key] = key not in self._known and any(found)
        return _fingerprint(key) if self._sent.get(key) else REDACTED

    def header(self, name: str, value: str) -> str:
        if name.lower() == "authorization" and (scheme := _SCHEME.match(value)):
            return f"{scheme[0]} {self._removed(value[scheme.end() :].strip())}"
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
            if not value or value in self._known or self._tokens.get(value) or self.text(value) == REDACTED:
                return self._removed(value)
            if _RANDOM.fullmatch(value) and value not in self._public and not self.holds_canary(value):
                return self._removed(value) if name.lower().endswith("signature") else _fingerprint(value)
        if any(mark in value for mark in ":=>") and _may_label_a_key(value):
            return _CREDENTIAL_IN_TEXT.sub(lambda found: found[1] + self._removed(found[2]), value)
        return value

    def learn_from(self, headers: Collection[tuple[str, str]], body: str, *, is_recorded: bool) -> None:
        """A reply may issue a key, as a login does."""
        if is_recorded:
            self._replies.append(
                "\n".join([body, *(v for name, v in headers if name.lower() != "set-cookie")])
            )
        for name, value in headers:
            if _kind(name) == "credential":
                self._learn(value.rpartition(" ")[2])
        body = body.replace("\\/", "/") if _may_label_a_key(body) else ""
        for found in _CREDENTIAL_IN_TEXT.finditer(body):
            if _RANDOM.fullmatch(found[2]):
                self._learn(found[2])
        for name, value in [*headers, *_TOKEN_IN_REPLY.findall(body)]:
            if name.lower().endswith("token") and _kind(name) == "doubtful" and _RANDOM.fullmatch(value):
                self._tokens[value] = is_recorded

    def note_use(self, text: str) -> None:
        """A reply's `token` that stands openly in this text is data, as a card's may be."""
        self._used_tokens.update(it for it in self._tokens if any(map(text.__contains__, spellings_of(it))))

    def learn_unused_tokens(self) -> None:
        for token in self._tokens:
            if token not in self._used_tokens:
                self._learn(token)

    def with_stand_ins(self, text: str) -> str:
        """A reply as it is to be replayed."""
        for key in sorted(self.issued, key=len, reverse=True):
            for spelling in spellings_of(key):
                text = text.replace(spelling, stand_in(key))
        return text


def _fingerprint(value: str) -> str:
    """Still differs for another value."""
    return f"{REDACTED[:-1]}:{digest_of(value)}]"
