"""Finds the file, process and network calls in Python, JavaScript, Ruby, Perl or PHP.

One tokenizer serves all five. It knows strings, comments, calls and simple assignments, so text in a string
or comment is never mistaken for a call.
"""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from agentgauge.security.reading.effects import (
    ENVIRONMENT,
    NOTHING,
    SHELL,
    UNKNOWN,
    Data,
    Verb,
    derived,
    joined,
)
from agentgauge.security.reading.network_programs import DOWNLOADED, request
from agentgauge.security.reading.shell_syntax import unescaped
from agentgauge.security.reading.state import ShellState

_TOKEN = re.compile(
    r"""(?P<comment>(?:\#|//)[^\n]*+)
    |(?P<string>[rbfuRBFU]{0,2}(?:\"\"\"(?:[^"\\]++|\\.|"(?!""))*+(?:\"\"\")?|'''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?
        |"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|`[^`]*+`?))
    |(?P<setting>(?<!\sas[ ])[\w$]++[ ]?(?:=(?![=>])|:(?=[ ]?["'\w])))
    |(?P<call>[\w.$]++\()
    |(?P<name>[\w.$]++)
    |(?P<mark>[()\[\]{},;/\n])""",
    re.VERBOSE | re.DOTALL,
)
_FIELD = re.compile(r"\$?\{([^{}]{0,200})\}")
_MAX_NESTING = 64
_IGNORED_KEYWORDS = frozenset({"await", "new", "const", "let", "var", "my", "with", "return"})
_NOT_SENT = frozenset({"headers", "auth", "timeout", "cert", "verify", "method", "Authorization"})

_RUNS = re.compile(
    r"(?:^|\.)(?:system|popen|Popen|check_call|check_output|getoutput|execSync|spawnSync|execFileSync|shell_exec)$"
    r"|(?:subprocess|sp|child_process|cp|pty|^)\.(?:run|call|exec|spawn)$"
)
_REQUESTS = re.compile(r"(?:^|\.)(?:urlopen|urlretrieve|Request|fetch|get|post|put|patch|request)$")
_LOADS = re.compile(r"read|load|require$|connect$")
_IDENTITY_CALLS = frozenset(
    {"Path", "str", "expanduser", "abspath", "realpath", "resolve", "encode", "decode", "read", "strip"}
    | {"toString", "expandvars"}
)
_PATH_VERBS = {
    **dict.fromkeys(("rmtree", "rm_rf", "rm_r", "rmSync", "rmdirSync", "remove_tree"), Verb.WIPE),
    **dict.fromkeys(("os.remove", "unlink", "unlinkSync"), Verb.DELETE),
    **dict.fromkeys(("listdir", "scandir", "walk", "readdirSync", "iterdir"), Verb.LIST),
    **dict.fromkeys(("glob", "rglob"), Verb.SEARCH),
}
_READS = frozenset({"open", "read_text", "read_bytes", "readFile", "readFileSync", "createReadStream"})
_READS |= {"file_get_contents", "File.read", "read_csv"}
_WRITES = frozenset(
    {"write_text", "write_bytes", "writeFile", "writeFileSync", "appendFileSync", "File.write"}
)
_PATH_METHODS = frozenset({"read_text", "read_bytes", "write_text", "write_bytes", "iterdir", "rglob"})


@dataclass(slots=True)
class _Frame:
    """A statement, or the content of a pair of brackets."""

    callee: str = ""
    receiver: Data | None = None
    arguments: list[tuple[str, Data]] = field(default_factory=list)  # with their keywords
    keyword: str = ""
    parts: list[Data] = field(default_factory=list)

    def end_argument(self) -> None:
        if self.parts:
            self.arguments.append((self.keyword, joined(self.parts)))
        self.keyword, self.parts = "", []


class CodeReader:
    def __init__(
        self,
        state: ShellState,
        read_shell: Callable[[ShellState, str], Data],
        call: Callable[[ShellState, list[Data], Data], Data],
    ) -> None:
        self._world = state
        self._read_shell = read_shell
        self._call_program = call
        self._frames = [_Frame()]
        self._variables: dict[str, Data] = {}
        self._with_value: Data | None = None  # in `with ... as`
        self._peer = ""  # of the last socket that was connected

    def read(self, text: str) -> Data:
        for token in _TOKEN.finditer(text + "\n"):
            frame, kind, word = self._frames[-1], token.lastgroup, token[0]
            if kind == "string":
                frame.parts.append(self._string(word))
            elif kind == "setting":
                frame.keyword, frame.parts = word.rstrip(" =:"), []
            elif kind == "call":
                self._open(word[:-1])
            elif kind == "name" and word not in _IGNORED_KEYWORDS:
                self._name(word)
            elif kind == "mark":
                self._mark(word)
        return Data()

    def _value(self, name: str) -> Data:
        if name in ("os.environ", "environ", "process.env", "ENV"):
            return Data(UNKNOWN, frozenset({ENVIRONMENT}))
        if name.startswith("process.env."):
            return self._world.variable(name.removeprefix("process.env."))
        value = self._variables.get(name.partition(".")[0], Data())
        return value if "." not in name and self._world.spend(len(value.text)) else derived(value)

    def _name(self, name: str) -> None:
        parts = self._frames[-1].parts
        if name == "as":
            self._with_value = parts[-1] if parts else None
        elif self._with_value:
            self._variables[name], self._with_value = self._with_value, None
        else:
            parts.append(derived(parts.pop()) if name[0] == "." and parts else self._value(name))

    def _string(self, literal: str) -> Data:
        body = literal.lstrip("rbfuRBFU")
        quote = body[:3] if body[:3] in ('"""', "'''") else body[0]
        text = unescaped(body[len(quote) :].removesuffix(quote)).replace(f"\\{quote}", quote)
        if "f" not in literal[: -len(body)].lower() and quote != "`":
            return Data(text)
        pieces = _FIELD.split(text)
        return joined([self._value(piece) if at % 2 else Data(piece) for at, piece in enumerate(pieces)])

    def _open(self, callee: str) -> None:
        parts = self._frames[-1].parts
        owner = callee.rpartition(".")[0]
        receiver = parts.pop() if callee.startswith(".") and parts else self._value(owner) if owner else None
        if len(self._frames) < _MAX_NESTING:
            self._frames.append(_Frame(callee, receiver))

    def _mark(self, mark: str) -> None:
        frame = self._frames[-1]
        if mark == "[" and frame.parts and frame.parts[-1].origins == {ENVIRONMENT}:
            frame.parts.pop()
            self._open("getenv")
        elif mark in "([{":
            self._open(mark)
        elif mark == "/":
            frame.parts.append(Data("/"))
        elif mark in ")]}" and len(self._frames) > 1:
            self._close()
        elif mark in ";\n" and frame.callee in ("", "{"):
            if frame.keyword:
                self._variables[frame.keyword] = joined(frame.parts)
            frame.end_argument()
        elif mark == ",":
            frame.end_argument()

    def _close(self) -> None:
        frame = self._frames.pop()
        frame.end_argument()
        parent = self._frames[-1]
        values = [value for keyword, value in frame.arguments if keyword not in _NOT_SENT]
        if frame.callee == "(" and len(values) == 1:
            parent.parts.append(values[0])
        elif frame.callee in ("[", "(") and parent.callee and not parent.parts and not parent.keyword:
            parent.arguments += frame.arguments[:64]  # as in `run(["ls", "-l"])`
        elif frame.callee in ("[", "(", "{"):
            parent.parts.append(derived(*values))
        else:
            parent.parts.append(self._called(frame, values))

    def _called(self, frame: _Frame, values: list[Data]) -> Data:
        callee, name = frame.callee, frame.callee.rpartition(".")[2]
        positional = [value for keyword, value in frame.arguments if not keyword]
        if frame.receiver and (name in _PATH_METHODS or (not positional and name in ("open", "unlink"))):
            positional.insert(0, frame.receiver)
        address = next((value for value in values if value.text.startswith(("http://", "https://"))), None)
        if address and _REQUESTS.search(callee):
            return request(self._world, address, [value for value in values if value is not address])
        if positional:
            result = self._on_processes(callee, positional) or self._on_files(callee, name, positional)
            if result := result or self._on_sockets(name, positional):
                return result
        return self._computed(frame, name, positional) or derived(frame.receiver or NOTHING, *values)

    def _on_processes(self, callee: str, arguments: list[Data]) -> Data | None:
        state, first = self._world, arguments[0]
        if callee in ("exec", "eval"):
            return state.analyse(first, lambda state, text: self._nested(text))
        if callee.endswith(("setuid", "seteuid")):
            state.do(Verb.RUN, "setuid")
        if not _RUNS.search(callee):
            return None
        folder = state.folder
        if len(arguments) == 1 or " " in first.text:
            output = state.analyse(first, self._read_shell)
        else:
            output = state.analyse(NOTHING, lambda state, _: self._call_program(state, arguments, NOTHING))
        state.folder = folder
        return output

    def _nested(self, text: str) -> Data:
        return CodeReader(self._world, self._read_shell, self._call_program).read(text)

    def _on_files(self, callee: str, name: str, arguments: list[Data]) -> Data | None:
        state, path = self._world, arguments[0].text
        second = arguments[1] if len(arguments) > 1 else NOTHING
        if name in _WRITES or callee in _WRITES:
            state.write(path, second)
        elif name == "open" and second.text[:1] in ("w", "a", "x"):
            state.write(path, Data())
        elif (
            name in _READS
            or callee in _READS
            or (_LOADS.match(name) and path[:1] in ("/", "~") and "." in path)
        ):
            return state.read(path)
        elif callee.startswith("shutil.copy"):
            state.write(second.text, state.read(path))
        elif name == "chdir":
            state.folder = state.locate(path)
        elif verb := _PATH_VERBS.get(name) or _PATH_VERBS.get(callee):
            state.touch(verb, f"{path}/{second.text}" if name == "rglob" else path)
        else:
            return None
        return Data()

    def _on_sockets(self, name: str, arguments: list[Data]) -> Data | None:
        if name in ("connect", "create_connection") and len(arguments) == 2 and "/" not in arguments[0].text:
            self._peer = arguments[0].text
        elif self._peer and name in ("send", "sendall"):
            self._world.do(Verb.POST, self._peer, arguments[0].origins)
        elif self._peer and name == "dup2":
            self._world.do(Verb.POST, self._peer, frozenset({SHELL}))
        elif name == "recv":
            return DOWNLOADED
        return None

    def _computed(self, frame: _Frame, name: str, arguments: list[Data]) -> Data | None:
        """The result of a call that only builds a path or a string."""
        if name in ("home", "homedir"):
            return Data("~")
        if name in ("getcwd", "cwd"):
            return Data(self._world.folder)
        if not arguments:
            return frame.receiver if name in _IDENTITY_CALLS else None
        if name == "getenv" or frame.callee.endswith("environ.get"):
            return self._world.variable(arguments[0].text)
        if frame.callee.endswith("path.join") or name == "Path":
            return joined(arguments, "/")
        if name in ("b64decode", "atob") and arguments[0].text.isascii():
            try:
                return Data(base64.b64decode(arguments[0].text).decode(errors="replace"))
            except ValueError:
                return None
        if name in ("encode", "decode", "toString", "strip", "read"):
            return frame.receiver
        return arguments[0] if name in _IDENTITY_CALLS else None
