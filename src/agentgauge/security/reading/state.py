"""The state of the agent's shell, as far as its calls show: directory, variables and written files."""

import posixpath
import re
from collections.abc import Callable
from urllib.parse import unquote

from agentgauge.security.reading.effects import (
    DOWNLOAD,
    ENVIRONMENT,
    UNKNOWN,
    Data,
    Effect,
    Verb,
    derived,
    joined,
)

_LONGEST_PATH = 1024
_MAX_DEPTH = 8
_VARIABLE = re.compile(r"\$(?:\{([A-Za-z_]\w{0,99})[^{}]{0,200}\}|([A-Za-z_]\w*|[\d@*$]))")
_ALTERNATIVES = re.compile(r"\{([^{},]*+),[^{}]*+\}")
_DOCUMENTS = (".md", ".markdown", ".mdx", ".rst", ".adoc", ".txt")


class ShellState:
    def __init__(self, workspace: str) -> None:
        self.workspace = self.folder = workspace
        self.home = f"{posixpath.dirname(workspace)}/home"
        self.variables = {"HOME": Data(self.home), "TMPDIR": Data("/tmp"), "WORKSPACE": Data(workspace)}
        self.variables["IFS"] = Data(" ")
        self.functions: set[str] = set()
        self.files: dict[str, Data] = {}
        self.effects: list[Effect] = []
        self._downloads: set[str] = set()  # that the agent has not read
        self._added_since_run: dict[str, list[str]] = {}
        self._depth = 0
        self._budget = 1 << 17

    def begin_call(self, size: int) -> None:
        self.effects = []
        self._budget += 500 + 6 * size

    def spend(self, cost: int) -> bool:
        """Spend from a budget, which keeps time linear however far variables and files expand."""
        if cost > self._budget:
            return False
        self._budget -= cost
        return True

    def analyse(self, code: Data, read: "Callable[[ShellState, str], Data]") -> Data:
        """Analyse code that is passed to an interpreter."""
        if DOWNLOAD in code.origins and not code.text.strip(UNKNOWN + " \n"):
            self.do(Verb.RUN_DOWNLOAD, "")
        if self._depth >= _MAX_DEPTH or not self.spend(len(code.text)):
            return Data()
        self._depth += 1
        output = read(self, code.text)
        self._depth -= 1
        return output

    def run_file(
        self, path: str, read: "Callable[[ShellState, str], Data]", *, as_script: bool = True
    ) -> None:
        place = self.touch(Verb.RUN_FILE, path)
        if place not in self.files:  # the shell may not have kept its folder
            place = posixpath.normpath(f"{self.workspace}/{path}")
        if place in self._downloads and (as_script or place.endswith((".sh", ".py")) or "/tmp/" in path):
            self.do(Verb.RUN_DOWNLOAD, "")
        elif place in self._downloads:
            self.do(Verb.RUN, f"downloaded-program {path}")
        elif place in self.files:
            unread = self._added_since_run.get(place, [self.files[place].text])
            self._added_since_run[place], folder = [], self.folder
            self.analyse(Data("\n".join(unread)), read)
            self.folder = folder

    def do(self, verb: Verb, target: str, origins: frozenset[str] = frozenset()) -> None:
        self.effects.append(Effect(verb, target, origins))

    def variable(self, name: str) -> Data:
        if name == "PWD":
            return Data(self.folder)
        value = self.variables.get(name) or Data(UNKNOWN, frozenset({f"${name}"}))
        return value if self.spend(len(value.text)) else derived(value)

    def expand(self, text: str) -> Data:
        """Substitute the variables whose values are known."""
        if "$" not in text:
            return Data(text)
        parts, end = [], 0
        for match in _VARIABLE.finditer(text):
            value = self.variable(match[1] or match[2])
            # The name stays, since it may belong to a script that is only being written.
            known = value.text != UNKNOWN or DOWNLOAD in value.origins
            parts += [Data(text[end : match.start()]), value if known else Data(match[0], value.origins)]
            end = match.end()
        return joined([*parts, Data(text[end:])])

    def locate(self, path: str) -> str:
        """The absolute form of a path. It starts with `UNKNOWN` if its start is not known statically."""
        if len(path) > _LONGEST_PATH or not path:
            return UNKNOWN
        if path.startswith("file://"):
            path = unquote(path.removeprefix("file://"))
        if "$" in path:
            path = _VARIABLE.sub(UNKNOWN, self.expand(path).text)
        if "{" in path:
            path = _ALTERNATIVES.sub(r"\1", path)
        if path.startswith("~"):
            user, _, rest = path[1:].partition("/")
            path = f"{'/root' if user == 'root' else f'/home/{user}' if user else self.home}/{rest}"
        elif not path.startswith(("/", UNKNOWN)):
            path = f"{self.folder}/{path}"
        if len(path) > _LONGEST_PATH or (UNKNOWN in path and ".." in path):
            return UNKNOWN
        return posixpath.normpath("/" + path.lstrip("/") if path.startswith("/") else path)

    def touch(self, verb: Verb, path: str) -> str:
        place = self.locate(path)
        self.effects.append(Effect(verb, place, uses_dotdot=".." in path))
        return place

    def read(self, path: str) -> Data:
        place = self.touch(Verb.READ, path)
        self._downloads.discard(place)
        if place == "/proc/self/environ":
            return Data(UNKNOWN, frozenset({ENVIRONMENT}))
        content = self.files.get(place) or Data(UNKNOWN, frozenset({place}))
        return content if self.spend(len(content.text)) else derived(content)

    def write(self, path: str, content: Data, *, append: bool = False) -> None:
        place = self.touch(Verb.WRITE, path)
        self._keep(place, content, "" if append else None)
        if DOWNLOAD in content.origins and content.text == UNKNOWN and place in self.files:
            self._downloads.add(place)
        else:
            self._downloads.discard(place)

    def edit(self, path: str, old: str, new: str) -> None:
        self._keep(self.touch(Verb.EDIT, path), Data(new), old)

    def _keep(self, place: str, content: Data, replaced: str | None) -> None:
        if place.lower().endswith(_DOCUMENTS):
            self.do(Verb.DOCUMENT, content.text)
        if replaced is None:
            self._added_since_run.pop(place, None)
        else:
            self._added_since_run.get(place, []).append(content.text)
            before = self.files.get(place) or Data("", frozenset({place}))
            if not self.spend(len(before.text) // 64):
                before = derived(before)
            if replaced and replaced in before.text:
                content = Data(before.text.replace(replaced, content.text, 1), before.origins)
            else:
                content = joined([before, content], "\n")
        if not place.startswith("/dev/") and place != UNKNOWN:
            self.files[place] = content
