"""The one client for OpenAI-compatible chat endpoints, used by agents and judges alike."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import aiohttp
from yarl import URL

from agentgauge.llm import http
from agentgauge.llm.faults import Transient, WrongPath, asked_wait, classify
from agentgauge.llm.reply import Draft, Message, Reply, StreamedReply
from agentgauge.llm.retries import DEFAULT_RETRIES, Excuse, Retries
from agentgauge.model.errors import TrialError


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
        self.secrets = http.secrets_of(url, self._headers)
        self._fields: dict[str, Any] = {"model": model}
        if stream:
            self._fields |= {"stream": True, "stream_options": {"include_usage": True}}
        self._extra_body = dict(extra_body or {})
        self._encoded: tuple[dict[str, Any] | None, str] = None, ""
        self._transport = http.Transport(url, silence_sec=timeout_sec)
        self._retries = Retries(self.endpoint, retries, timeout_sec)

    async def complete(
        self, messages: Sequence[Message], *, excuse: Excuse = _no_deadline, **fields: Any
    ) -> Reply:
        """`fields`, such as `tools`, join the request; `excuse` is told of time lost to faults.

        Raises `TrialError`. A reply that the token cap cut off is returned, with its `finish_reason`.
        """
        body = f'{{"messages": {json.dumps(messages)}{self._other_fields(fields)}'.encode()
        try:
            return await self._retries.run(partial(self._attempt, body), excuse)
        except TrialError as error:
            raise http.reported(error, self.endpoint, self.secrets) from None

    def _other_fields(self, fields: dict[str, Any]) -> str:
        """The rest of a request's JSON. It is mostly the tools, which are the same each time."""
        if fields != self._encoded[0]:
            request = self._fields | fields | self._extra_body
            pairs = (
                f", {json.dumps(key)}: {json.dumps(value)}"
                for key, value in request.items()
                if value is not None
            )
            self._encoded = fields, "".join(pairs) + "}"
        return self._encoded[1]

    async def close(self) -> None:
        await self._transport.close()

    async def _attempt(self, body: bytes, excuse: Excuse) -> Reply:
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

    async def _exchange(self, url: URL, body: bytes, excuse: Excuse) -> Reply:
        try:
            async with await self._transport.send("POST", url, self._headers, body, excuse) as response:
                return await _read(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Transient(http.describe(error), reached=not isinstance(error, http.NO_CONNECTION)) from None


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
