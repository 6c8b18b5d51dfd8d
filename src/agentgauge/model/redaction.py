"""Removes API keys from everything that is stored, exported or sent to a judge."""

import copy
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cache
from typing import Any, Self
from urllib.parse import quote

import re2
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from agentgauge.model.reason import Reason, map_quoted, plain_text

REDACTED = "[REDACTED]"
# Shorter values, such as "true" or "dummy", are ordinary words in too much other text.
_SHORTEST_SECRET = 8
_WORD_LIKE = re.compile(r".{,5}|[A-Za-z_-]{,11}|[\d.]{,11}")
_LABEL = r"""(?i:pass(?:word|wd|phrase)?|pwd|secret|key|token)(?: is)?[\\"']* ?[:=>]? ?[\\"']*(?<![A-Za-z])"""
_SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|(?:^|[_-])(?:PASS|PAT|CREDENTIALS?|AUTHORIZATION|COOKIE))(?:$|[_-])"
    r"|[_-](?:PWD|AUTH)$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# For settings that nobody has vouched for, where a doubt counts as a secret.
_DOUBTFUL_NAME = re.compile(
    r"(?:^|_)(?:PW|PWD|PIN|SK|SALT|PEPPER|DSN|KEYS|SECRETS|CREDS|PASSPHRASE|PASSCODE|SIGNATURE|JWT|BEARER)\d*$"
    r"|(?:KEY|TOKEN|SECRET|PASSWORD|_PASS)\d+$|WEBHOOK|CONNECTION_?STRING",
    re.IGNORECASE,
)
_DOUBTFUL_VALUE = re.compile(
    r"^sk-|secret|password|(?:key|token|pwd|sig)\"?\s*[=:]|://[^/\s@]+@|^(?:bearer|basic) \S+$", re.IGNORECASE
)
_AMOUNT_NAME = re.compile(
    r"(?:^|_)(?:MAX|MIN|LIMIT|BUDGET|TTL|EXPIRE|TIMEOUT|LENGTH|SIZE|COUNT)(?:$|_)", re.I
)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16,}")

_PEM_LABEL = r"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_SHAPES = (
    r"sk-(?:[a-z0-9]{1,12}-){0,3}[A-Za-z0-9]{16}[\w-]*",  # OpenAI, DeepSeek, DashScope, OpenRouter
    r"sk-(?:ant|proj|svcacct|admin|lf)-[\w-]{20,}",  # Anthropic, OpenAI, Langfuse
    r"AIza[\w-]{35,}|ya29\.[\w-]{30,}|GOCSPX-[\w-]{24,}",  # Google
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b|ABSK[A-Za-z0-9+/]{100,}=*|LTAI[A-Za-z0-9]{16,20}\b",  # AWS, Alibaba Cloud
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}|glpat-[\w-]{20,}",  # GitHub, GitLab
    r"(?:xox[abeprs]|xapp)-\d+-[A-Za-z0-9-]{10,}|hooks\.slack\.com/services/T\w+/B\w+/\w{20,}",  # Slack
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}",  # Stripe
    r"(?:hf_|gsk_|npm_|r8_|xai-|pplx-|csk-|tvly-(?:dev-|prod-)?|do[opr]_v1_|shpat_)[A-Za-z0-9]{30,}",
    r"(?:nvapi-|pypi-AgE|pcsk_|lsv2_(?:pt|sk)_)[\w-]{30,}|SG\.[\w-]{20,}\.[\w-]{40,}",
    r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}",  # a signed JSON Web Token
    # A private key: to its last line, or as far as it goes where it was cut.
    rf"-----BEGIN {_PEM_LABEL}(?:\s|\\+[nr])*(?:[\w-]+: [\w ,.-]+(?:\s|\\+[nr])+)*"
    rf"[A-Za-z0-9+/]{{20}}(?:(?:[A-Za-z0-9+/=\s]|\\+[nr/])*-----END {_PEM_LABEL}"
    r"|[A-Za-z0-9+/=]*(?:(?:\s|\\+[nr])+[A-Za-z0-9+/=]{20,})*)",
)
KEY_SHAPES = "|".join(_SHAPES)
# A key starts a word, which may follow an escape such as \n, %3D or a terminal's colour.
_BEFORE_A_KEY = r"(?:^|[^A-Za-z0-9]|\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9A-Fa-f]{2}|\[[0-9;]*m)"
_SHORTEST_KEY = 19
_FEWEST_DISTINCT_CHARACTERS = 12


@cache
def _key_pattern() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # files need not be text
    return re2.compile(f"{_BEFORE_A_KEY}({KEY_SHAPES})".encode(), options)


def _key_spans(content: bytes) -> Iterator[tuple[int, int]]:
    return (match.span(1) for match in _key_pattern().finditer(content))


def _keys_in(content: bytes) -> Iterator[bytes]:
    return (content[start:end] for start, end in _key_spans(content))


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def holds_key(content: bytes) -> bool:
    """Whether it holds a key of a well-known shape, other than a placeholder such as `sk-xxxx…`."""
    return any(
        len(set(key)) >= _FEWEST_DISTINCT_CHARACTERS and b"EXAMPLE" not in key for key in _keys_in(content)
    )


def _has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not name.upper().endswith(("_FILE", "_PATH", "_DIR", "_ENV"))


def is_secret(name: str, value: str) -> bool:
    """Whether a setting may be a secret, by its name or value. In doubt, it says yes."""
    if value.lower() in ("", "true", "false") or (value.isdecimal() and _AMOUNT_NAME.search(name)):
        return False
    if _has_secret_name(name) or _DOUBTFUL_NAME.search(name) or _DOUBTFUL_VALUE.search(value):
        return True
    looks_random = any(
        not word.isdecimal() and not (word.isalpha() and word[1:].islower())
        for word in _LONG_WORD.findall(value)
    )
    return looks_random or any(_keys_in(_encode(value)))


def secrets_in(values: Mapping[str, str]) -> set[str]:
    """The values of variables or headers that their name or their place in a URL shows to be secret."""
    found = set()
    for name, value in values.items():
        found.update(_URL_PASSWORD.findall(value))
        if _has_secret_name(name):
            found.add(value.removeprefix("Bearer ").strip())
    return found


def spellings_of(secret: str) -> tuple[str, ...]:
    """As it is, in a URL, and in JSON, where PHP escapes slashes too."""
    in_json = json.dumps(secret)[1:-1]
    return secret, quote(secret, safe="", errors="replace"), in_json, in_json.replace("/", "\\/")


class Redactor:
    """Replaces the secrets that it is given, and any key of a well-known shape."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._checks: Sequence[BaseModel] = ()
        self._test_data = ""
        self._canaries: Mapping[str, str] = {}
        self._given = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        self._set_secrets(frozenset())

    def _set_secrets(self, seen: frozenset[str]) -> None:
        self._seen = seen
        words = set(filter(_WORD_LIKE.fullmatch, seen))
        self._words = sorted({each for word in words for each in spellings_of(word)}, key=len, reverse=True)
        spellings = {each for secret in self._given | (seen - words) for each in spellings_of(secret)}
        # Longest first, so that a secret which holds another is not left half readable.
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._encoded = [secret.encode(errors="surrogateescape") for secret in self._secrets]
        self._in_json = {json.dumps(secret, ensure_ascii=False)[1:-1] for secret in self._secrets}
        self._in_json.update(self._words)

    def extended(self, secrets: Set[str]) -> Self:
        """One that replaces these too, however short. One that may be a word or number needs a label."""
        if secrets <= self._seen:
            return self
        wider = copy.copy(self)
        wider._set_secrets(self._seen | secrets)
        return wider

    def for_task(self, checks: Sequence[BaseModel], canaries: Mapping[str, str]) -> Self:
        """A copy that leaves a task's made-up keys: those that its checks name, and those made of a canary.

        The judge and `rescore` need them, to tell the right value from a wrong one. Given secrets still go.
        """
        spared = copy.copy(self)
        spared._checks, spared._canaries, spared._test_data = checks, canaries, ""
        return spared

    def _is_test_data(self, key: bytes) -> bool:
        text = key.decode()
        self._test_data = self._test_data or repr([dict(check) for check in self._checks])
        return repr(text)[1:-1] in self._test_data or any(value in text for value in self._canaries.values())

    def _without_keys(self, content: bytes) -> bytes:
        parts, position = [], 0
        for start, end in _key_spans(content):
            if not self._is_test_data(content[start:end]):
                parts += [content[position:start], REDACTED.encode()]
                position = end
        return b"".join([*parts, content[position:]]) if parts else content

    def _without_words(self, text: str) -> str:
        if found := "|".join(re.escape(word) for word in self._words if word in text):
            return re.sub(rf"({_LABEL})(?:{found})(?![\w-])", rf"\1{REDACTED}", text)
        return text

    def finds_in_json(self, text: str) -> bool:
        return any(secret in text for secret in self._in_json) or any(_keys_in(_encode(text)))

    def text(self, text: str) -> str:
        if isinstance(text, Reason):
            by_value, whole = map_quoted(text, self.text), self.text(plain_text(text))
            return by_value if by_value == whole else whole
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        text = self._without_words(text)
        if len(text) < _SHORTEST_KEY:
            return text
        return self._without_keys(_encode(text)).decode(errors="surrogatepass")

    def content(self, content: bytes) -> bytes:
        for secret in self._encoded:
            content = content.replace(secret, REDACTED.encode())
        if self._words:
            text = self._without_words(content.decode(errors="surrogateescape"))
            content = text.encode(errors="surrogateescape")
        return self._without_keys(content)

    def json(self, content: bytes) -> bytes:
        """Redact JSON and keep it valid, which replacing raw bytes might not."""
        return content if self.content(content) == content else to_json(self.data(from_json(content)))

    def data(self, value: Any) -> Any:
        """Redact every string in JSON-like data."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.data(key): self._field(key, item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return value

    def _field(self, name: Any, value: Any) -> Any:
        return REDACTED if value in self._words and re.search(f"{_LABEL}$", f"{name}=") else self.data(value)
