"""What a model endpoint's error means: wait and try again, stop the run, or blame the model."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason, joined
from agentgauge.support.loose_json import parsed_or

LONGEST_WAIT = 300

# Providers agree on neither status nor code for these, so the words decide.
_OVERFLOW = (
    r"context[ _](length|window)|available context size|maximum context"
    r"|(prompt|input) (is )?too long|too many (input )?tokens|input token count.*exceeds"
    r"|range of input length|exceeded model token limit|maximum prompt length"
    r"|prompt exceeds max length|maximum model length"
)
_RATE = r"rate[ _]limit|per min"
# Gemini and DashScope speak of a quota for limits that lift within a minute.
_PASSING_QUOTA = r"retryDelay|retry in|allocated quota|token-limit"
_DAILY_QUOTA = r'"quotaId":\s*"[^"]*PerDay'
_DAILY = r"per[ -]day|\bdaily\b"
_NO_CREDIT = (
    r"insufficient[ _](quota|balance|credits)|exceeded[ _](your[ _])?current[ _]quota|credit balance"
    r"|arrearage|billing_(hard_limit|not_active)|余额不足"
    r"|reached your specified|enforced_spend_limit|budget has been exceeded"
)
_BAD_KEY = (
    r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key|authentication_error"
    r"|organization has been disabled|user location is not supported"
)
_NO_MODEL = (
    r"(unknown|invalid|no such|not a valid)[ _]model|模型不存在"
    r"|\bmodels?\b.{0,120}(not found|not exist)|does not support tools|supported API model names"
    r"|model.{0,80}(decommissioned|has been (deprecated|retired))"
)
_FILTERED = (
    r"content[ _](filter|policy|management policy|exists risk)|data_?inspection_?failed|was flagged"
    r"|usage guidelines|safety_check"
)
_BAD_TOOL_CALL = (
    r"tool_use_failed|error parsing tool call|failed to parse (input at pos|tool call)"
    r"|model produced output that does not match"
)
_WAIT_IN_BODY = re.compile(r'(?i)(?:"retryDelay":\s*"|(?:retry|try again) in )((?:[\d.]{1,20}(?:ms|[hms]))+)')
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


class StatusKind(Enum):
    """What an HTTP status of 300 or more means by itself."""

    REDIRECT = auto()
    REFUSED = auto()
    NO_CREDIT = auto()
    WRONG_PATH = auto()
    TOO_LARGE = auto()
    BAD_REQUEST = auto()
    THROTTLED = auto()
    SERVER_FAULT = auto()


_STATUS_KINDS = {
    **dict.fromkeys(range(300, 400), StatusKind.REDIRECT),
    **dict.fromkeys(range(400, 500), StatusKind.BAD_REQUEST),
    **dict.fromkeys((401, 403, 407), StatusKind.REFUSED),
    402: StatusKind.NO_CREDIT,
    **dict.fromkeys((404, 405), StatusKind.WRONG_PATH),
    **dict.fromkeys((408, 409, 425), StatusKind.SERVER_FAULT),
    413: StatusKind.TOO_LARGE,
    429: StatusKind.THROTTLED,
}


def status_kind(status: int) -> StatusKind:
    return _STATUS_KINDS.get(status, StatusKind.SERVER_FAULT)


def is_turned_away(status: int | None) -> bool:
    """Whether a service that is itself the agent kept us out, so that the agent never saw the request."""
    return status is not None and status_kind(status) in (StatusKind.REFUSED, StatusKind.THROTTLED)


class Transient(Exception):
    """A fault that may be gone at the next attempt."""

    def __init__(
        self, message: str, *, wait: float | None = None, throttled: bool = False, reached: bool = True
    ) -> None:
        super().__init__(message)
        self.wait = wait
        self.throttled = throttled
        self.reached = reached


class KeyRefused(TrialError):
    """The endpoint refused the key, or wants one."""

    def __init__(self, message: str) -> None:
        super().__init__(
            Failure.INFRA_ERROR, Reason("the key was refused ({said})", said=message), stops_run=True
        )


class BadRequest(TrialError):
    """The endpoint will not take this request, which is the fault of whoever wrote it."""

    def __init__(self, message: str) -> None:
        super().__init__(Failure.INFRA_ERROR, message)


class NoSuchModel(TrialError):
    def __init__(self, message: str) -> None:
        cause = Reason("the model is not available ({said})", said=message)
        super().__init__(Failure.INFRA_ERROR, cause, stops_run=True)


class WrongPath(TrialError):
    """No model API is at this address."""

    def __init__(self, message: str) -> None:
        super().__init__(
            Failure.INFRA_ERROR,
            Reason("{cause}; check base_url and the model's name", cause=message),
            stops_run=True,
        )


def _says(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE) is not None


def error_message(body: str) -> str:
    """The sentence inside an error's JSON, else the whole of it."""
    found = parsed_or(body, None)
    if isinstance(found, list) and found:
        found = found[0]
    while isinstance(found, dict):
        found = found.get("error") or found.get("message") or found.get("detail")
    return found if isinstance(found, str) else body


def asked_wait(headers: Mapping[str, str], body: str = "") -> float | None:
    """The seconds that the server asks for."""
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d{1,12}(\.\d+)?", value):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        if not (in_body := _WAIT_IN_BODY.search(body)):
            return None
        amounts = re.findall(r"(\d+(?:\.\d+)?)(ms|[hms])", in_body[1].lower())
        return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in amounts)


def _stopping(message: str) -> TrialError:
    return TrialError(Failure.INFRA_ERROR, message, stops_run=True)


def describe_status(status: int | None, body: str) -> str:
    return joined(
        [f"HTTP {status}" if status else Reason("an error in the reply"), error_message(body).rstrip(": ")]
    )


def classify(status: int | None, body: str, wait: float | None = None) -> Transient | TrialError:
    """The fault that a model endpoint's error stands for. `status` is None for one inside a good reply."""
    said, kind = describe_status(status, body), status_kind(status) if status else None
    throttled = kind is StatusKind.THROTTLED or _says(_RATE, body)
    if kind is StatusKind.NO_CREDIT or (_says(_NO_CREDIT, body) and not _says(_PASSING_QUOTA, body)):
        return _stopping(Reason("the quota is used up ({said})", said=said))
    # Gemini asks for a short wait even where the quota that is spent is the day's.
    if _says(_DAILY_QUOTA, body) or (throttled and wait is None and _says(_DAILY, body)):
        return _stopping(Reason("the day's quota is used up ({said})", said=said))
    if wait and wait > LONGEST_WAIT:
        return _stopping(Reason("it asks for a wait of {wait} s ({said})", wait=f"{wait:,.0f}", said=said))
    if not throttled and _says(_OVERFLOW, body):
        return TrialError(Failure.LIMIT, Reason("the model's context is full ({said})", said=said))
    if _says(_BAD_TOOL_CALL, body) or (status in (None, 400, 403) and _says(_FILTERED, body)):
        return TrialError(Failure.AGENT_ERROR, said)
    if kind is StatusKind.REFUSED or _says(_BAD_KEY, body):
        return KeyRefused(said)
    about_request = kind in (None, StatusKind.BAD_REQUEST, StatusKind.WRONG_PATH)
    if "model_not_found" in body or (about_request and _says(_NO_MODEL, body)):
        return NoSuchModel(said)
    if kind is StatusKind.REDIRECT:
        return _stopping(
            Reason(
                "HTTP {status}: a redirect, which is not followed; set base_url to its target", status=status
            )
        )
    if kind is StatusKind.WRONG_PATH:
        return WrongPath(said)
    if kind is StatusKind.TOO_LARGE:
        return TrialError(Failure.INFRA_ERROR if throttled else Failure.LIMIT, said)
    if kind is StatusKind.BAD_REQUEST:
        return BadRequest(said)
    return Transient(said, wait=wait, throttled=throttled)


def classify_embedded(error: Any) -> Transient | TrialError:
    """The fault that an error inside a stream, or in a reply with a good status, stands for."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    text = json.dumps(error, ensure_ascii=False)
    return classify(int(code) if re.fullmatch(r"[45]\d\d", code) else None, text, asked_wait({}, text))
