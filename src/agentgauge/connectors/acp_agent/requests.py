"""Answers what an ACP agent asks of its client. Nothing outside the workspace is granted."""

import asyncio
import io
import itertools
from pathlib import Path
from typing import Any

from acp import CLIENT_METHODS, RequestError, schema

from agentgauge.connectors.acp_agent.updates import Updates, paths_of
from agentgauge.connectors.json_lines import MAX_MESSAGE_BYTES
from agentgauge.model.trace import Step, StepKind
from agentgauge.support.loose_json import at, objects
from agentgauge.support.untrusted_files import read_inside, resolve_inside, write_inside


class Requests:
    """Without a workspace, the agent has a whole container, and must use its own file tools."""

    def __init__(self, workspace: Path | None, updates: Updates) -> None:
        self._workspace = workspace
        self._updates = updates

    async def answer(self, method: str, params: Any, is_notification: bool) -> Any:
        if is_notification:
            return None
        if method == CLIENT_METHODS["session_request_permission"]:
            return self._permit(params)
        if method == CLIENT_METHODS["fs_read_text_file"] and self._workspace:
            return await self._use_file(self._workspace, schema.ReadTextFileRequest.model_validate(params))
        if method == CLIENT_METHODS["fs_write_text_file"] and self._workspace:
            return await self._use_file(self._workspace, schema.WriteTextFileRequest.model_validate(params))
        raise RequestError.method_not_found(method)

    def _permit(self, params: Any) -> dict[str, Any]:
        asked = at(params, "toolCall")
        call = self._updates.update_call(asked) if isinstance(asked, dict) else {}
        try:
            for path in paths_of(call):
                if self._workspace:
                    resolve_inside(self._workspace, path)
            verb = "allow"
        except OSError:
            verb = "reject"
        options = {str(option.get("kind")): option.get("optionId") for option in objects(params, "options")}
        for kind in (f"{verb}_once", f"{verb}_always"):
            if kind in options:
                return {"outcome": {"outcome": "selected", "optionId": options[kind]}}
        return {"outcome": {"outcome": "cancelled"}}

    async def _use_file(
        self, workspace: Path, request: schema.ReadTextFileRequest | schema.WriteTextFileRequest
    ) -> Any:
        writes = isinstance(request, schema.WriteTextFileRequest)
        call = Step(
            kind=StepKind.TOOL_CALL,
            tool="write_text_file" if writes else "read_text_file",
            input=request.model_dump(include={"path", "content"}),
        )
        # As a rule the request serves a call that the agent itself reports.
        reported = any(request.path in paths_of(known) for known in self._updates.open_calls.values())
        if not reported:
            self._updates.emit(call)
        result = Step(kind=StepKind.TOOL_RESULT, tool=call.tool)
        try:
            reply = await asyncio.to_thread(_read_or_write, workspace, request)
            result.content = reply.get("content", "")
            return reply
        except OSError as error:
            result.content, result.error = f"{request.path}: {error.strerror}", True
            if isinstance(error, FileNotFoundError):
                raise RequestError.resource_not_found(request.path) from None
            raise RequestError(RequestError.invalid_params().code, result.content) from None
        finally:
            if not reported:
                self._updates.emit(result)


def _read_or_write(
    workspace: Path, request: schema.ReadTextFileRequest | schema.WriteTextFileRequest
) -> dict[str, str]:
    path = resolve_inside(workspace, request.path)
    if isinstance(request, schema.WriteTextFileRequest):
        write_inside(workspace, path, request.content.encode())
        return {}
    text = read_inside(workspace, path, MAX_MESSAGE_BYTES).decode(errors="replace")
    first = max(0, (request.line or 1) - 1)
    end = None if request.limit is None else first + request.limit
    return {"content": "".join(itertools.islice(io.StringIO(text), first, end))}
