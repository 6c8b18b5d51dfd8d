"""What a recorded reply holds in place of a key that it issued, so that two such keys stay apart."""

import hashlib
import re

from agentgauge.model.redaction import REDACTED

_STAND_IN = re.compile(r"(\[REDACTED\]|%5BREDACTED%5D)~([a-z]{8})")


def digest_of(key: str) -> str:
    """The same for a key and for its stand-in. It is in letters, or replay would take it for a fresh id."""
    if found := _STAND_IN.fullmatch(key):
        return found[2]
    digest = hashlib.sha256(key.encode(errors="replace")).digest()
    return "".join(chr(ord("a") + byte % 26) for byte in digest[:8])


def stand_in(key: str) -> str:
    return f"{REDACTED}~{digest_of(key)}"


def without_stand_ins(text: str) -> str:
    """Each becomes what any other removed key is."""
    return _STAND_IN.sub(r"\1", text) if "REDACTED" in text else text
