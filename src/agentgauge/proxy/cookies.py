"""Cookies as replay keeps and compares them: by their names, and never with their values."""

import re
import time
from email.utils import mktime_tz, parsedate_tz

from agentgauge.gateway.recording import Headers
from agentgauge.model.redaction import REDACTED

_EXPIRES = re.compile(r"(?i);\s*expires=([^;]*)")


class CookieNames:
    """Of one process, which may be a server's copy that keeps its cookies from trial to trial."""

    def __init__(self) -> None:
        self._own: set[str] = set()
        self._from_start_up: set[str] = set()
        self._from_earlier_trials: set[str] = set()

    def begin_trial(self) -> None:
        self._from_earlier_trials |= self._own - self._from_start_up
        self._own = set()

    def end_start_up(self) -> None:
        self._from_start_up |= self._own

    def note(self, reply_headers: Headers) -> None:
        self._own.update(_name(value) for name, value in reply_headers if name.lower() == "set-cookie")

    def compared(self, request_headers: Headers) -> str:
        """Those that an earlier trial left are not, since a replay may come in another order."""
        sent = ";".join(value for name, value in request_headers if name.lower() == "cookie")
        names = set(map(_name, sent.split(";"))) - (self._from_earlier_trials - self._own)
        return "; ".join(f"{name}=…" for name in sorted(names) if name)


def _name(cookie: str) -> str:
    return cookie.partition("=")[0].strip() if "=" in cookie.partition(";")[0] else ""


def without_cookie_values(headers: Headers) -> Headers:
    """A reply's headers as they are replayed. Its cookies share one, a line each."""
    cookies = [_stand_in(value) for name, value in headers if name.lower() == "set-cookie" and _name(value)]
    others = [header for header in headers if header[0].lower() != "set-cookie"]
    return [*others, ("set-cookie", "\n".join(cookies))] if cookies else others


def _stand_in(cookie: str) -> str:
    """It keeps its scope, so that the client sends it where it sent the real one."""
    pair, mark, attributes = cookie.partition(";")
    value = REDACTED if pair.partition("=")[2].strip() else ""
    return f"{_name(pair)}={value}{_EXPIRES.sub(_if_past, mark + attributes)}"


def _if_past(expires: re.Match[str]) -> str:
    """A past date deletes a cookie. A later one may be past by the time of a replay."""
    date = parsedate_tz(expires[1])
    return expires[0] if date and date[0] <= time.gmtime().tm_year and mktime_tz(date) <= time.time() else ""
