"""The settings for an agent's own HTTP: what happens to each host, and the replies of mocks."""

import contextlib
import json
import re
import socket
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import unquote

from pydantic import AfterValidator, Field, model_validator

from agentgauge.model.base import AnyCase, Text, Written

HTTP_TOOL = "http"
MOCKS_FILE = "http.yaml"
LOOPBACK = "127.0.0.1"

Mode = Literal["record", "mock", "pass"]

_HOST_KEY = re.compile(r"(\[[0-9a-f:.]+\]|[\w*?.-]+)(?::([\d*?]+))?")
_CHARSET = re.compile(r'(?i)charset="?([\w-]+)')
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def plain_host(host: str) -> str:
    """One spelling for each host, and one for all the names of this machine."""
    host = host.lower().strip("[]").rstrip(".")
    with contextlib.suppress(OSError):
        host = socket.inet_ntoa(socket.inet_aton(host.removeprefix("::ffff:")))  # such as 127.1
    return LOOPBACK if host in ("localhost", "::1", "::", "0.0.0.0", "::ffff:7f00:1") else host


def is_local(host: str) -> bool:
    return host.startswith("127.") or host.endswith(".localhost")


def _split(key: str) -> tuple[str, str]:
    found = _HOST_KEY.fullmatch(key.strip().lower())
    if not found:
        raise ValueError(f"{key!r} should be a host, HOST:PORT or a glob, without https:// or a path")
    return plain_host(found[1]), found[2] or "*"


def _checked_hosts(modes: dict[str, Mode]) -> dict[str, Mode]:
    keys: dict[tuple[str, str], str] = {}
    for key, mode in modes.items():
        if modes[other := keys.setdefault(_split(key), key)] != mode:
            raise ValueError(f"{other!r} and {key!r} are the same host")
    return modes


HostModes = Annotated[dict[str, Annotated[Mode, AnyCase]], AfterValidator(_checked_hosts)]


class HostRule(NamedTuple):
    host: str
    port: str
    mode: Mode

    @property
    def is_glob(self) -> bool:
        return "*" in self.host or "?" in self.host


class HostRules:
    """A host's own key wins over a glob. Among globs `mock` wins, and then the longest."""

    def __init__(self, modes: Mapping[str, Mode]) -> None:
        rules = [HostRule(*_split(key), mode) for key, mode in modes.items()]
        self._rules = sorted(
            rules,
            key=lambda rule: (
                rule.is_glob,
                not rule.is_glob and not rule.port.isdecimal(),
                rule.mode != "mock",
                -len(rule.host + rule.port),
            ),
        )
        self.loopback_ports = {rule.port for rule in rules if rule.host == LOOPBACK}

    def find(self, host: str, port: int) -> HostRule | None:
        """A glob never stands for this machine, whose services include agentgauge's console."""
        rules = (rule for rule in self._rules if not (is_local(host) and rule.is_glob))
        return next((r for r in rules if fnmatchcase(host, r.host) and fnmatchcase(str(port), r.port)), None)


def charset_of(content_type: str) -> str:
    """UTF-8, unless it names another that Python has."""
    with contextlib.suppress(LookupError, ValueError):
        if found := _CHARSET.search(content_type):
            b"a".decode(found[1], "replace")
            return found[1]
    return "utf-8"


def _glob(pattern: str) -> re.Pattern[str]:
    """Brackets are common in queries, so they stand for themselves."""
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)


def _holds(body: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(body, dict) and all(k in body and _holds(body[k], v) for k, v in wanted.items())
    if isinstance(body, str) and isinstance(wanted, str | int | float):  # a form's numbers are text
        return _glob(str(wanted)).fullmatch(body) is not None
    return bool(body == wanted)


class Mock(Written):
    """An entry of http.yaml: a request, and the reply that it gets."""

    method: Text = Field(default="*", pattern=r"^\s*([A-Za-z]+|\*)\s*$")
    """Any by default."""
    url: Text = Field(min_length=1)
    """With its query. `*` stands for any text, and the scheme, or the scheme and host, may be left out."""
    body: Any = None
    """Fields that the request's JSON or form must have, or a glob of its text."""
    once: bool = False
    """It answers one request of a trial, and later entries answer the next."""
    status: int = Field(default=200, ge=200, le=599)
    json_: Any = Field(default=None, alias="json")
    text: Text | None = None
    headers: dict[str, Text] = {}

    @model_validator(mode="before")
    @classmethod
    def _json_in_any_case(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {"json" if str(key).lower() == "json" else key: value for key, value in data.items()}

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.text is not None and self.json_ is not None:
            raise ValueError("give `json` or `text`, not both")
        for name, value in self.headers.items():
            if not (HEADER_NAME.fullmatch(name) and value.isprintable()):
                raise ValueError(f"the header {name!r} holds a character that is not allowed")
        return self

    @cached_property
    def _address(self) -> tuple[str, str, str]:
        """The scheme, the host with its port, and the rest. Each is empty where it is left out."""
        found = re.fullmatch(r"(?s)(?:([\w*]+)://)?([^/?]*)(.*)", self.url.strip())
        assert found
        scheme, host = (found[1] or "").lower(), re.sub(r"^localhost\b(?!\.)", LOOPBACK, found[2].lower())
        return scheme, host.removesuffix({"http": ":80", "https": ":443"}.get(scheme, " ")), found[3]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        scheme, host, rest = self._address
        path = rest if rest.startswith("/") or host.endswith("*") else f"/{rest}"
        start = _glob(scheme or "*").pattern.replace(".*", "[a-z]*") + "://"
        return re.compile(start + (_glob(host).pattern or "[^/]*") + _glob(unquote(path)).pattern, re.DOTALL)

    def names(self, authority: str) -> bool:
        """Whether it is written for this very host."""
        return self._address[1] == authority

    def matches(self, method: str, url: str, body: Any) -> bool:
        return (
            self.method.strip().upper() in ("*", method)
            and any(self._pattern.fullmatch(unquote(each)) for each in (url, url.replace("+", " ")))
            and (self.body is None or _holds(body, self.body))
        )

    @cached_property
    def reply(self) -> tuple[str, bytes]:
        """Its content type, unless `headers` give one, and its body."""
        if self.text is None and "json_" in self.model_fields_set:
            return "application/json", json.dumps(self.json_, default=str).encode()
        given = next((value for name, value in self.headers.items() if name.lower() == "content-type"), "")
        return "text/plain; charset=utf-8", (self.text or "").encode(charset_of(given), "replace")
