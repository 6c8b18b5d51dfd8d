"""Keeping keys out of everything that is stored, exported or sent to a judge."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

REDACTED = "[REDACTED]"
# Shorter values, such as "true" or "dummy", are ordinary words in too much other text.
_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|(?:^|[_-])(?:PASS|PAT|CREDENTIALS?|AUTHORIZATION|COOKIE))(?:$|[_-])"
    r"|[_-](?:PWD|AUTH)$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


def secrets_in(values: Mapping[str, str]) -> set[str]:
    """The values of variables or headers that their name or their place in a URL shows to be secret."""
    found = set()
    for name, value in values.items():
        found.update(_URL_PASSWORD.findall(value))
        if _SECRET_NAME.search(name) and not name.upper().endswith(("_FILE", "_PATH", "_DIR", "_ENV")):
            found.add(value.removeprefix("Bearer ").strip())
    return found


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        spellings = {
            spelling
            for secret in secrets
            if len(secret) >= _SHORTEST_SECRET
            for spelling in (secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1])
        }
        # Longest first, so that a secret which holds another is not left half readable.
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._encoded = [secret.encode(errors="surrogateescape") for secret in self._secrets]
        self._in_json = {json.dumps(secret, ensure_ascii=False)[1:-1] for secret in self._secrets}
        self.has_secrets = bool(self._secrets)

    def finds_in_json(self, text: str) -> bool:
        return any(secret in text for secret in self._in_json)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text

    def content(self, content: bytes) -> bytes:
        for secret in self._encoded:
            content = content.replace(secret, REDACTED.encode())
        return content

    def data(self, value: Any) -> Any:
        """Redact every string in JSON-like data."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.data(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return value
