"""The one client for OpenAI-compatible chat endpoints, used by agents and judges alike."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import aiohttp
from yarl import URL

from agentgauge.llm import http
from agentgauge.llm.backoff import backoff_for
from agentgauge.llm.faults import Transient, WrongPath, asked_wait, classify
from agentgauge.llm.reply import Draft, Message, Reply, StreamedReply
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.redaction import Redactor, secrets_in
from agentgauge.support.output import one_line

__all__ = ["DEFAULT_RETRIES", "ChatClient", "Message", "Reply"]

DEFAULT_RETRIES = 7
# An endpoint that has never been reached is more likely misspelt than busy.
_RETRIES_WHERE_NEVER_REACHED = 2
# Attempts that each run into the time limit are not worth all the retries.
_TIME_LIMITS_A_CALL = 2


def completion_urls(base_url: URL) -> list[URL]:
    """Where the endpoint may be, the likelier first."""
    path = base_url.path.rstrip("/")
    if path.endswith("/chat/completions"):
        paths = [path]
    elif re.search(r"/v\d\w*$|/v\d\w*/openai$", path):
        paths = [f"{path}/chat/completions"]
    else:
        paths = [f"{path}/v1/chat/completions", f"{path}/chat/completions"]
    return [base_url.with_path(path, keep_query=True) for path in paths]


def _no_deadline(seconds: float) -> None:
    return


class ChatClient:
    """Shared by all trials of a run. The constructor raises `UsageError` for bad settings.

    `timeout_sec` bounds the silence before and within a reply. A None in `extra_body` removes that field.
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        stream: bool = False,
        timeout_sec: float = 300,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        url = http.web_address(base_url)
        self.model = model
        self._urls = completion_urls(url)
        self.endpoint = http.shown(self._urls[0])
        key = {"authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self._headers = http.checked_headers(
            {"content-type": "application/json", **key, **(headers or {})}, url
        )
        self.secrets = secrets_in({**url.query, **self._headers, "url": base_url})
        self._fields: dict[str, Any] = {"model": model}
        if stream:
            self._fields |= {"stream": True, "stream_options": {"include_usage": True}}
        self._extra_body = dict(extra_body or {})
        self._timeout_sec = timeout_sec
        self._retries = retries
        self._transport = http.Transport(url, silence_sec=timeout_sec)
        self._backoff = backoff_for(self.endpoint)
        self._reached = False

    async def complete(
        self, messages: Sequence[Message], *, excuse: http.Excuse = _no_deadline, **fields: Any
    ) -> Reply:
        """`fields`, such as `tools`, join the request; `excuse` is told of time lost to faults.

        Raises `TrialError`. A reply that the token cap cut off is returned, with its `finish_reason`.
        """
        request = {**self._fields, "messages": messages, **fields, **self._extra_body}
        body = json.dumps({name: value for name, value in request.items() if value is not None}).encode()
        try:
            return await self._with_retries(body, excuse)
        except TrialError as error:
            message = one_line(Redactor(self.secrets).text(str(error)), 600)
            raise TrialError(
                error.failure, f"{self.endpoint}: {message}", stops_run=error.stops_run
            ) from None

    async def close(self) -> None:
        await self._transport.close()

    async def _with_retries(self, body: bytes, excuse: http.Excuse) -> Reply:
        attempt, lost = 0, 0.0
        while True:
            await self._backoff.wait(excuse)
            # After a fault the round's clock stands still until it is known whether this attempt counts.
            clock = _Stoppage(excuse, self._timeout_sec + 5 if attempt else 0)
            try:
                reply = await self._attempt(body, clock)
            except Transient as fault:
                lost += clock.lost()
                retries = self._retries if self._reached else min(self._retries, _RETRIES_WHERE_NEVER_REACHED)
                if attempt >= retries or lost >= _TIME_LIMITS_A_CALL * self._timeout_sec:
                    raise TrialError(
                        Failure.INFRA_ERROR,
                        f"gave up after attempt {attempt + 1}: {fault}",
                        stops_run=self._backoff.gave_up() or not self._reached,
                    ) from None
                self._backoff.failed(fault, attempt)
                attempt += 1
            except TrialError:
                clock.counted()
                raise
            else:
                clock.counted()
                self._backoff.succeeded()
                return reply

    async def _attempt(self, body: bytes, excuse: http.Excuse) -> Reply:
        *likelier, last = self._urls
        for url in likelier:
            try:
                reply = await self._exchange(url, body, excuse)
            except WrongPath:
                continue
            self._urls = [url]
            return reply
        reply = await self._exchange(last, body, excuse)
        self._urls = [last]
        return reply

    async def _exchange(self, url: URL, body: bytes, excuse: http.Excuse) -> Reply:
        try:
            async with await self._transport.send("POST", url, self._headers, body, excuse) as response:
                self._reached = True
                return await _read(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            self._reached = self._reached or not isinstance(error, http.NO_CONNECTION)
            raise Transient(http.describe(error)) from None


class _Stoppage:
    """The time that one attempt has been excused, settled once its outcome is known."""

    def __init__(self, excuse: http.Excuse, advance: float) -> None:
        self._excuse = excuse
        self._started = time.monotonic()
        self._granted = 0.0
        self(advance)

    def __call__(self, seconds: float) -> None:
        if seconds:
            self._granted += seconds
            self._excuse(seconds)

    def counted(self) -> None:
        self(-self._granted)

    def lost(self) -> float:
        seconds = time.monotonic() - self._started
        self(seconds - self._granted)
        return seconds


async def _read(response: aiohttp.ClientResponse) -> Reply:
    if response.status >= 300:
        text = await http.error_text(response)
        raise classify(response.status, text, asked_wait(response.headers, text))
    # What came decides, not what was asked for: a server may answer a streamed request with plain JSON.
    content_type = response.headers.get("Content-Type", "").lower()
    if "event-stream" in content_type:
        return await _read_stream(response)
    body = await http.whole_body(response)
    if body.lstrip().startswith((b"data:", b":")):
        stream = StreamedReply()
        stream.feed(body)
        return stream.reply()
    if "text/html" in content_type and body.lstrip().startswith(b"<"):
        raise WrongPath("the reply is a web page")
    draft = Draft()
    draft.add(body)
    return draft.reply()


async def _read_stream(response: aiohttp.ClientResponse) -> Reply:
    stream = StreamedReply()
    async for chunk in http.chunks(response):
        stream.feed(chunk)
        if stream.done:
            break
    return stream.reply()
