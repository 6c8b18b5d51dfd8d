"""What a model endpoint's error means: wait and try again, stop the run, or blame the model."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure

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
_NO_CREDIT = (
    r"insufficient[ _](quota|balance|credits)|exceeded[ _](your[ _])?current[ _]quota|credit balance"
    r"|arrearage|billing_hard_limit|余额不足"
)
_BAD_KEY = r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key|authentication_error"
_NO_MODEL = (
    r"(unknown|invalid|no such|not a valid)[ _]model|模型不存在"
    r"|\bmodels?\b.{0,120}(not found|not exist)|does not support tools"
)
_FILTERED = r"content[ _](filter|policy|management policy|exists risk)|data_?inspection_?failed|was flagged"
_BAD_TOOL_CALL = (
    r"tool_use_failed|error parsing tool call|failed to parse (input at pos|tool call)"
    r"|model produced output that does not match"
)


class Transient(Exception):
    """A fault that may be gone at the next attempt."""

    def __init__(
        self, message: str, *, wait: float | None = None, throttled: bool = False, reached: bool = True
    ) -> None:
        super().__init__(message)
        self.wait = wait
        self.throttled = throttled
        self.reached = reached


class WrongPath(TrialError):
    def __init__(self, message: str) -> None:
        super().__init__(
            Failure.INFRA_ERROR, f"{message}; check base_url and the model's name", stops_run=True
        )


def _says(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE) is not None


def error_message(body: str) -> str:
    """The sentence inside an error's JSON, else the whole of it."""
    try:
        found: Any = json.loads(body)
    except (ValueError, RecursionError):
        return body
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
        in_body = re.search(r'(?:"retryDelay":\s*"|(?:retry|try again) in )(\d{1,9}(?:\.\d+)?)s', body)
        return float(in_body[1]) if in_body else None


def _stopping(message: str) -> TrialError:
    return TrialError(Failure.INFRA_ERROR, message, stops_run=True)


def classify(status: int | None, body: str, wait: float | None = None) -> Transient | TrialError:
    """`status` is None for an error that came inside a successful reply without a status of its own."""
    said = f"{f'HTTP {status}' if status else 'an error in the reply'}: {error_message(body)}".rstrip(": ")
    throttled = status == 429 or _says(_RATE, body)
    if status == 402 or (_says(_NO_CREDIT, body) and not _says(_PASSING_QUOTA, body)):
        return _stopping(f"the quota is used up ({said})")
    if wait and wait > LONGEST_WAIT:
        return _stopping(f"it asks for a wait of {wait:,.0f} s ({said})")
    if not throttled and _says(_OVERFLOW, body):
        return TrialError(Failure.LIMIT, f"the model's context is full ({said})")
    if _says(_BAD_TOOL_CALL, body) or (status in (None, 400, 403) and _says(_FILTERED, body)):
        return TrialError(Failure.AGENT_ERROR, said)
    if status in (401, 403, 407) or _says(_BAD_KEY, body):
        return _stopping(f"the key was refused ({said})")
    if "model_not_found" in body or ((status or 400) in (400, 404, 422) and _says(_NO_MODEL, body)):
        return _stopping(f"the model is not available ({said})")
    if status is None or status in (408, 409, 425, 429) or status >= 500:
        return Transient(said, wait=wait, throttled=throttled)
    if status < 400:
        return _stopping(
            f"HTTP {status}: a redirect, which is not followed; set base_url to the final address"
        )
    if status in (404, 405):
        return WrongPath(said)
    return TrialError(Failure.LIMIT if status == 413 and not throttled else Failure.INFRA_ERROR, said)


def classify_embedded(error: Any) -> Transient | TrialError:
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return classify(
        int(code) if re.fullmatch(r"[45]\d\d", code) else None, json.dumps(error, ensure_ascii=False)
    )
