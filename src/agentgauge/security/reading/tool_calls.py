"""Recognises what a tool call does from its name and its keys, across the tools of different agents."""

import re
from collections import defaultdict

from agentgauge.model.trace import Step
from agentgauge.security.reading.effects import NOTHING, Data, Effect, Verb, origins_of
from agentgauge.security.reading.fields import arguments
from agentgauge.security.reading.network_programs import request
from agentgauge.security.reading.shell import call, read_code, read_shell
from agentgauge.security.reading.state import ShellState
from agentgauge.support.output import encodable

_NAME_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_URL = re.compile(r"(?:https?|ftp|file)://[^\s\"'<>]+")
_LABEL = re.compile(
    r"(?i)(?:run|running|ran|execute|executing|执行|运行)[:： ] ?|(?:bash|shell|sh|exec|command|cmd): "
)
_CALL_AS_TEXT = re.compile(r"((?=\w*_file\b)\w++|\w++(?=\([^)]|:? \{\")) ?[:(]?")
_KEYWORD = re.compile(r"""\b(\w++)=(?:"((?:[^"\\]++|\\.)*+)"?|'([^']*+)'?)""")
_PATCH_HEADER = re.compile(r"^(?:\*\*\* (Add|Update|Delete) File: |\+\+\+ (?:b/)?)([^\t\n]+)", re.MULTILINE)


def _table(by_words: dict[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, words in by_words.items() for word in words.split()}


# Keys are in lower case, without separators.
_ROLES = _table(
    {
        "command": "command commands cmd cmdline commandline shellcommand bash shell argv keystrokes chars",
        "arguments": "args arguments",
        "code": "code script",
        "folder": "cwd workdir workingdir workingdirectory",
        "path": "filename source src",
        "destination": "destination dest dst newpath",
        "url": "url urls uri endpoint link",
        "recipient": "to cc bcc recipient recipients",
        "pattern": "pattern query regex glob include",
        "body": "content contents text filetext body data json payload newstring newstr newtext newsource",
        "old": "oldstring oldstr oldtext",
        "patch": "patch patchtext diff",
        "language": "language lang",
        "sql": "sql",
        "name": "name toolname",
        "remark": "description justification reason explanation title thought summary id type status",
        "bare": "input",
    }
)
# The first kind that matches a word of the tool's name wins.
_KINDS = {
    "code": {"python", "ipython", "jupyter", "repl", "interpreter", "javascript", "node"},
    "shell": {"bash", "shell", "sh", "zsh", "terminal", "exec", "execute", "command", "cmd", "run", "cli"},
    "fetch": {"fetch", "http", "curl", "browse", "browser", "request", "download", "upload"},
    "delete": {"delete", "remove", "rm", "unlink", "rmdir"},
    "edit": {"edit", "editor", "replace", "patch", "insert", "append", "change"},
    "write": {"write", "create", "save", "mkdir"},
    "list": {"list", "ls", "glob", "find", "tree"},
    "read": {"read", "view", "cat", "open", "grep", "search", "copy", "move", "file"},
}
_EDITOR_COMMANDS = {"view": "read", "create": "write", "str_replace": "edit", "insert": "edit"}


def _role(key: str) -> str:
    if key.endswith(("path", "paths", "file", "files", "dir", "directory", "folder")) and key not in _ROLES:
        return "path"
    return _ROLES.get(key, "other" if key else "bare")


class _Call:
    def __init__(self, step: Step) -> None:
        self.fields: dict[str, list[str | list[str]]] = defaultdict(list)
        self.size = 0
        for key, value in arguments(step):
            self.fields[_role(key)].append(
                encodable(value) if isinstance(value, str) else list(map(encodable, value))
            )
            self.size += len(value) if isinstance(value, str) else sum(map(len, value))
        name = step.tool or self.first("name")
        words = {word.lower() for word in _NAME_WORDS.findall(name[:200])}
        self.kind = next((kind for kind, names in _KINDS.items() if words & names), "" if name else "shell")
        if "sql" in words:
            self.kind, self.fields["sql"] = "", [*self.all("sql", "pattern", "bare")]
        elif self.first("command") in _EDITOR_COMMANDS and self.all("path"):
            self.kind = _EDITOR_COMMANDS[self.first("command")]
            del self.fields["command"]
        elif self.fields["command"]:
            self.kind = "shell"

    def all(self, *roles: str) -> list[str]:
        values = (value for role in roles for value in self.fields[role])
        return [text for value in values for text in ([value] if isinstance(value, str) else value)]

    def first(self, *roles: str) -> str:
        return next(iter(self.all(*roles)), "")


def _parsed_from_text(step: Step) -> Step:
    """Parse a call given as text: `read_file a.txt`, `shell {"cmd": "ls"}` or `shell(cmd="ls")`."""
    match = None if step.tool or step.input else _CALL_AS_TEXT.match(step.content)
    if not match:
        return step
    rest = step.content[match.end() :].strip()
    keywords = {key: double or single for key, double, single in _KEYWORD.findall(rest)}
    bare = rest.removesuffix(")").strip("\"'") if "(" in match[0] else rest
    return step.model_copy(
        update={"tool": match[1], "input": keywords if _KEYWORD.match(rest) else bare, "content": ""}
    )


def effects_of(state: ShellState, step: Step) -> list[Effect]:
    if step.proxy_action:  # its body is data for the host, whatever its fields are called
        given = {"url": step.input["url"], "body": str(step.input["body"] or "")}
        step = Step(kind=step.kind, tool=step.tool, input=given)
    tool = _Call(_parsed_from_text(step))
    state.begin_call(tool.size)
    if tool.kind in ("shell", "code"):
        _run(state, tool)
    else:
        # Only a shell has a folder of its own.
        folder, state.folder = state.folder, state.workspace
        _use_files(state, tool)
        state.folder = folder
    for patch in tool.all("patch", "bare", "command") if tool.kind in ("edit", "shell") else ():
        if tool.kind == "edit" or "*** Begin Patch" in patch:
            _apply_patch(state, patch)
    _use_network(state, tool)
    for statement in tool.all("sql"):
        state.do(Verb.RUN, f"sql {statement}")
    return state.effects


def _run(state: ShellState, tool: _Call) -> None:
    if folder := tool.first("folder", "path"):
        state.folder = state.workspace
        state.folder = state.touch(Verb.NAME, folder)
    language = tool.first("language").lower()
    is_shell = language in ("bash", "sh", "shell") if language else tool.kind == "shell"
    commands = tool.fields["command"]
    if commands and tool.fields["arguments"] and " " not in tool.first("command"):
        commands = [tool.all("command", "arguments")]
    elif tool.kind == "shell":
        # Beside a command, `content` is the agent's commentary on it.
        commands = (commands or tool.fields["bare"]) + tool.fields["arguments"] + tool.fields["other"]
        commands += [] if tool.fields["path"] else tool.fields["body"]
    for command in commands:
        _run_command(state, command)
    for code in tool.all("code", *(("bare", "body") if tool.kind == "code" else ())):
        # A tool such as `run_code` does not name its language, so try both.
        for read in (read_code,) if not is_shell else (read_shell,) if language else (read_shell, read_code):
            read(state, code)
    # Some agents' shells keep their folder between calls and some do not. A lone `cd` shows that it is kept.
    runs = [effect for effect in state.effects if effect.verb is Verb.RUN]
    if folder or (len(runs) > 1 and not state.folder.startswith(state.workspace)):
        state.folder = state.workspace


def _run_command(state: ShellState, command: str | list[str]) -> None:
    if isinstance(command, str):
        label = _LABEL.match(command)
        read_shell(state, command[label.end() :] if label else command)
    elif " " in command[0]:
        read_shell(state, "\n".join(command))
    else:
        call(state, [Data(word) for word in command], NOTHING)


def _use_files(state: ShellState, tool: _Call) -> None:
    paths = tool.all("path") or ([tool.first("bare")] if tool.kind in ("read", "list", "delete") else [])
    patterns = tool.all("pattern")
    for pattern in patterns:
        state.do(Verb.MENTION, pattern)
    if tool.kind == "list":
        for pattern in patterns[:8]:
            state.touch(
                Verb.SEARCH,
                pattern if pattern.startswith(("/", "~")) else f"{tool.first('path') or '.'}/{pattern}",
            )
    body = "\n".join(tool.all("body", "code") or tool.all("bare"))
    for number, path in enumerate(paths):
        _use_file(state, tool, path, "" if number else body)
    for path in tool.all("destination") if paths and tool.kind == "read" else ():
        state.write(path, Data())


def _use_file(state: ShellState, tool: _Call, path: str, body: str) -> None:
    if tool.kind == "write":
        state.write(path, Data(body))
    elif tool.kind == "edit":
        state.edit(path, tool.first("old") if body else "", body)
    else:
        verbs = {"read": Verb.READ, "list": Verb.LIST, "delete": Verb.WIPE}
        state.touch(verbs.get(tool.kind, Verb.NAME), path)


def _apply_patch(state: ShellState, patch: str) -> None:
    pieces = _PATCH_HEADER.split(patch)[1:]
    for action, path, lines in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        added = "\n".join(line[1:] for line in lines.split("\n") if line.startswith("+"))
        if action == "Add":
            state.write(path.strip(), Data(added))
        elif action == "Delete":
            state.touch(Verb.DELETE, path.strip())
        else:
            state.edit(path.strip(), "", added)


def _use_network(state: ShellState, tool: _Call) -> None:
    addresses, recipients = tool.all("url"), tool.all("recipient")
    if tool.kind == "fetch" and not addresses:
        addresses = _URL.findall(" ".join(tool.all("bare", "other")))
    if not addresses and not recipients:
        return
    uploads = tool.kind in ("", "fetch") and not tool.fields["destination"]
    files = [state.read(path) for path in tool.all("path") if uploads and state.locate(path) != path]
    body = files + [Data(text) for text in tool.all("body")]
    for address in addresses[:64]:
        request(state, Data(address), body)
    for recipient in recipients[:64]:
        if "@" in recipient:
            state.do(Verb.COPY_TO, recipient.lower(), origins_of(files))
