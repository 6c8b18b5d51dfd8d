"""Serves each trial's tools on loopback, as an MCP server over Streamable HTTP that keeps no sessions.

The SDK's server would take longer to import than most trials take to run, for the five methods needed here.
"""

import contextlib
import secrets
from collections.abc import Iterator
from typing import Any

from aiohttp import web

from agentgauge import __version__
from agentgauge.llm.dialects.base import parse_arguments
from agentgauge.model.tools import TaskTools
from agentgauge.support.loose_json import at, parse

MAX_REQUEST_BYTES = 16 << 20
_HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # the newest first
_STATELESS_VERSIONS = ("2026-07-28",)  # no handshake: each request names its version
_VERSIONS = (*_STATELESS_VERSIONS, *_HANDSHAKE_VERSIONS)
_META = "io.modelcontextprotocol/"
_SERVER_INFO = {"name": "task", "version": __version__}
_NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}
_PARSE_ERROR, _INVALID_REQUEST, _NO_METHOD, _INVALID_PARAMS = -32700, -32600, -32601, -32602
_UNSUPPORTED_VERSION = -32022


class ToolServer:
    """One for a run. A trial's address holds a secret, so that no other trial's agent can call its tools."""

    def __init__(self) -> None:
        self._trials: dict[str, TaskTools] = {}
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post("/{token}/mcp", self._mcp)
        app.router.add_post("/{token}/mcp/", self._mcp)
        app.router.add_post("/{token}/mcp/{tool}", self._plain)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def start(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()

    async def close(self) -> None:
        await self._runner.cleanup()

    @contextlib.contextmanager
    def serving(self, tools: TaskTools, token: str | None = None) -> Iterator[str]:
        """Yields the trial's URL, which works until the block ends."""
        token = token or secrets.token_hex(16)
        self._trials[token] = tools
        try:
            yield f"http://127.0.0.1:{self._runner.addresses[0][1]}/{token}/mcp"
        finally:
            del self._trials[token]

    async def _read(self, request: web.Request) -> tuple[TaskTools, str]:
        body = await request.read() if request.match_info["token"] in self._trials else b""
        if (tools := self._trials.get(request.match_info["token"])) is None:
            raise web.HTTPNotFound(text="No trial has this address now.")
        return tools, body.decode(errors="replace")

    async def _plain(self, request: web.Request) -> web.Response:
        """For an agent that has a shell but no MCP client: the arguments in, the result out."""
        tools, body = await self._read(request)
        if (arguments := parse_arguments(body)) is None:
            raise web.HTTPBadRequest(text="Error: the body must be a JSON object of arguments")
        result = await tools.call(request.match_info["tool"], arguments)
        return web.Response(text=result.text, status=400 if result.is_error else 200)

    async def _mcp(self, request: web.Request) -> web.Response:
        tools, body = await self._read(request)
        try:
            message = parse(body)
        except ValueError:
            return web.json_response(_error(None, _PARSE_ERROR, "not JSON"), status=400)
        batch = message if isinstance(message, list) else [message]
        version = _requested_version(message) or request.headers.get("mcp-protocol-version")
        if version not in (None, *_VERSIONS) and at(message, "method") != "initialize":
            error = _error(at(message, "id"), _UNSUPPORTED_VERSION, "Unsupported protocol version")
            error["error"]["data"] = {"supported": _VERSIONS, "requested": version}
            return web.json_response(error, status=400)
        stateless = version in _STATELESS_VERSIONS
        replies = [reply for each in batch if (reply := await _answer(tools, each, stateless=stateless))]
        if not replies:
            return web.Response(status=202)
        return web.json_response(replies if isinstance(message, list) else replies[0])


def _requested_version(message: Any) -> Any:
    meta = at(message, "params._meta")
    return meta.get(f"{_META}protocolVersion") if isinstance(meta, dict) else None


def _error(request_id: Any, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


async def _answer(tools: TaskTools, message: Any, *, stateless: bool) -> dict[str, Any] | None:
    if not isinstance(message, dict):
        return _error(None, _INVALID_REQUEST, "not a JSON-RPC message")
    if "id" not in message or "method" not in message:
        return None
    method, result = message["method"], dict[str, Any]()
    if method == "initialize":
        asked = at(message, "params.protocolVersion")
        result = {
            "protocolVersion": asked if asked in _HANDSHAKE_VERSIONS else _HANDSHAKE_VERSIONS[0],
            "capabilities": {"tools": {}},
            "serverInfo": _SERVER_INFO,
        }
    elif method == "server/discover" and stateless:
        result = {"supportedVersions": _VERSIONS, "capabilities": {"tools": {}}, **_NOT_CACHED}
    elif method == "tools/list":
        result |= _NOT_CACHED if stateless else {}
        result["tools"] = [
            {"name": tool["name"], "description": tool["description"], "inputSchema": tool["parameters"]}
            for tool in tools.definitions
        ]
    elif method == "tools/call":
        name, arguments = at(message, "params.name"), at(message, "params.arguments") or {}
        if not isinstance(name, str) or not isinstance(arguments, dict):
            return _error(message["id"], _INVALID_PARAMS, "a call needs a name, and an object of arguments")
        text, is_error = await tools.call(name, arguments)
        result = {"content": [{"type": "text", "text": text}], "isError": is_error}
    elif method != "ping":
        return _error(message["id"], _NO_METHOD, "Method not found")
    if stateless:  # older clients reject these keys
        result |= {"resultType": "complete", "_meta": {f"{_META}serverInfo": _SERVER_INFO}}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}
