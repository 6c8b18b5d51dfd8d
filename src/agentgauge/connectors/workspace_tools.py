"""The tools through which a model, or a remote agent, works on the workspace."""

import asyncio
import errno
import os
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import Field

from agentgauge.connectors.programs import ending
from agentgauge.model.base import AnyCase, Seconds, Written
from agentgauge.model.connector import Session
from agentgauge.model.errors import EXHAUSTED
from agentgauge.model.process import MAX_ARGUMENT_BYTES, Command, Role
from agentgauge.model.text import clip
from agentgauge.model.tools import ToolResult
from agentgauge.support.pacing import offload
from agentgauge.support.untrusted_files import open_folder, read_inside, resolve_inside, write_inside

MAX_RESULT_CHARS = 50_000
MAX_FILE_BYTES = 32 << 20
MAX_LISTED = 1000
_INLINE_BYTES = 256 << 10  # larger files are read off the event loop
# Models write for bash, which a container image may lack.
_SHELL = ("sh", "-c", 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"', "sh")
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}

T = TypeVar("T")
ToolName = Annotated[Literal["read_file", "write_file", "edit_file", "list_files", "shell"], AnyCase]


class _Tool(NamedTuple):
    description: str
    required: Mapping[str, type]
    optional: Mapping[str, type] = {}


_TOOLS = {
    "read_file": _Tool(
        "Read a text file in the workspace. For a long file, give `offset` (the first line, from 1) and "
        "`limit` (the number of lines).",
        {"path": str},
        {"offset": int, "limit": int},
    ),
    "write_file": _Tool(
        "Create or replace a file in the workspace, with any folders that lead to it.",
        {"path": str, "content": str},
    ),
    "edit_file": _Tool(
        "Replace `old_string` in a file by `new_string`. It must occur exactly once, unless `replace_all`.",
        {"path": str, "old_string": str, "new_string": str},
        {"replace_all": bool},
    ),
    "list_files": _Tool("List all that is in the workspace, or in one folder of it.", {}, {"path": str}),
    "shell": _Tool("Run a shell command in the workspace. Each command gets a new shell.", {"command": str}),
}


class ToolParams(Written):
    tools: list[ToolName] = Field(default_factory=lambda: list(_TOOLS))  # type: ignore[arg-type]
    """The workspace tools that are offered."""
    shell_timeout_sec: Seconds = 60
    """A command that takes longer is ended, and the agent is told so."""
    max_turns: int = Field(default=50, ge=1)
    """Requests in one round."""


def definitions(names: Sequence[str]) -> list[dict[str, Any]]:
    """Name, description and JSON Schema, in the shape that OpenAI and AG-UI share."""

    def definition(name: str, tool: _Tool) -> dict[str, Any]:
        types = {**tool.required, **tool.optional}
        properties = {argument: {"type": _JSON_TYPES[kind]} for argument, kind in types.items()}
        schema = {"type": "object", "properties": properties, "required": list(tool.required)}
        return {"name": name, "description": tool.description, "parameters": schema}

    return [definition(name, tool) for name, tool in _TOOLS.items() if name in names]


class _Refused(Exception):
    """A mistake in a call, which goes back to the agent."""


class WorkspaceTools:
    def __init__(self, session: Session, params: ToolParams) -> None:
        self._session = session
        self._workspace = session.box.workspace
        self._params = params

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        run: Callable[..., Awaitable[ToolResult]] = getattr(self, f"_{name}")
        try:
            return await run(**_checked(_TOOLS[name], arguments))
        except _Refused as error:
            return ToolResult(str(error), True)
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise  # the machine's fault, which the agent must not be blamed for
            return ToolResult(clip(f"{arguments.get('path', '.')}: {error.strerror}", 1000), True)

    def _following(self, operation: Callable[..., T], path: str, *args: Any) -> T:
        """Follows links and `..` that stay in the workspace. Few paths have any, and resolving is slow."""
        try:
            return operation(self._workspace, path, *args)
        except OSError as error:
            if error.errno not in (errno.ELOOP, errno.ENOTDIR, errno.EACCES):
                raise
        return operation(self._workspace, resolve_inside(self._workspace, path), *args)

    async def _read(self, path: str) -> bytes:
        try:
            return self._following(read_inside, path, _INLINE_BYTES)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
        return await asyncio.to_thread(self._following, read_inside, path, MAX_FILE_BYTES)

    async def _write(self, path: str, content: bytes) -> None:
        await offload(lambda: self._following(write_inside, path, content), len(content))

    async def _read_file(self, path: str, offset: int = 1, limit: int | None = None) -> ToolResult:
        content = await self._read(path)
        return ToolResult(await offload(lambda: _page(content, offset, limit), len(content)))

    async def _write_file(self, path: str, content: str) -> ToolResult:
        encoded = content.encode()
        await self._write(path, encoded)
        return ToolResult(f"Wrote {len(encoded)} bytes to {path}.")

    async def _edit_file(
        self, path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> ToolResult:
        content, old, new = await self._read(path), old_string.encode(), new_string.encode()
        count = content.count(old) if old else 0
        if not count:
            raise _Refused(f"`old_string` does not occur in {path}.")
        if count > 1 and not replace_all:
            raise _Refused(f"`old_string` occurs {count} times in {path}; add context, or set `replace_all`.")
        if len(content) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
            raise _Refused(f"{path} would grow past the limit of {MAX_FILE_BYTES >> 20} MB.")
        await self._write(path, content.replace(old, new))
        return ToolResult(f"Replaced {count} occurrence{'s' * (count > 1)} in {path}.")

    async def _list_files(self, path: str = ".") -> ToolResult:
        listing = await asyncio.to_thread(self._following, _listing, path)
        return ToolResult(clip(listing, MAX_RESULT_CHARS))

    async def _shell(self, command: str) -> ToolResult:
        if "\0" in command or len(command.encode()) > MAX_ARGUMENT_BYTES:
            raise _Refused("A command cannot be longer than 128 KB or hold a NUL character.")
        if not os.path.isdir(self._workspace):
            raise _Refused("The workspace no longer exists.")
        session, limit = self._session, self._params.shell_timeout_sec
        done = await session.box.run(
            Command([*_SHELL, command], Role.AGENT, env=session.env, timeout_sec=limit)
        )
        output = clip(done.stdout + (f"\n[stderr]\n{done.stderr}" if done.stderr else ""), MAX_RESULT_CHARS)
        if done.timed_out:
            end = f"was ended after {limit:g} s"
        elif done.exceeded:
            end = f"exceeded a cap: {done.exceeded}"
        elif done.exit_code:
            end = ending(done.exit_code)
        else:
            return ToolResult(output)
        return ToolResult(f"{output}\n[The command {end}.]".lstrip("\n"), True)


def _checked(tool: _Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Models add arguments of their own, and send null for those that they leave out."""
    given = {}
    for name, kind in {**tool.required, **tool.optional}.items():
        value = arguments.get(name)
        if type(value) is kind:
            given[name] = value
        elif value is not None or name in tool.required:
            raise _Refused(f"The argument `{name}` must be given, as a JSON {_JSON_TYPES[kind]}.")
    return given


def _page(content: bytes, offset: int, limit: int | None) -> str:
    skipped = min(max(offset, 1) - 1, len(content))
    pieces = content.split(b"\n", skipped)
    if len(pieces) <= skipped:
        raise _Refused(f"The file ends before line {offset}.")
    rest = pieces[-1][: 4 * MAX_RESULT_CHARS + 4].decode(errors="replace")
    page = rest[:MAX_RESULT_CHARS]
    if limit is not None and 0 < limit <= page.count("\n"):
        return page.removesuffix(page.split("\n", limit)[-1])
    if len(page) == len(rest):
        return page
    page = page[: page.rfind("\n") + 1] or f"{page}[The line is cut here.]\n"
    following = skipped + page.count("\n") + 1
    return f"{page}[The file goes on. Read more with offset={following}.]"


def _listing(workspace: Path, top: str) -> str:
    """Breadth first, so that one large folder cannot hide the others."""
    found: list[str] = []
    folders = deque([top])
    while folders and len(found) <= MAX_LISTED:
        folder = folders.popleft()
        try:
            with open_folder(workspace, folder) as opened, os.scandir(opened) as entries:
                names = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
        except OSError:
            if folder == top:
                raise
            continue
        for name, is_folder in names[: MAX_LISTED + 1]:
            path = os.path.normpath(f"{folder}/{name}")
            found.append(os.fsencode(path).decode(errors="replace") + "/" * is_folder)
            if is_folder and name != ".git":
                folders.append(path)
    more = ["[There is more. List a folder to see it.]"] if len(found) > MAX_LISTED else []
    return "\n".join(sorted(found[:MAX_LISTED]) + more) or "[The folder is empty.]"
