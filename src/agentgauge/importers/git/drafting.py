"""Assembles the task folder of one commit."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentgauge.importers.drafts import TaskDraft, folder_name
from agentgauge.importers.git.commits import EXECUTABLE, LINK, Commit, CommittedFile, Repository
from agentgauge.scoring.checks.selection import is_test
from agentgauge.support.output import one_line
from agentgauge.support.trees import files_under

STORE = "git-objects"
ROUND_SEC = 900
# The repository's own rules would keep generated files out of a commit of the tasks.
_NEVER_IGNORED = b"!*\n__pycache__/\n"
_TEST_FUNCTION = re.compile(rb"(?m)^ +(?:async )?def test\w*\(self")
_DEFINITION = re.compile(
    r"(?m)^[ \t]*(?:(?:export|default|async|pub|public|static|final) )*"
    r"(?:def|class|function|func(?: \([^)]*\))?|fn|struct|enum|interface|type) +(\w+)"
    r"|^(?:export (?:const|let) )?(\w+)(?:: [^=\n]+)? = "
)


def task_id(repository: Repository, commit: Commit) -> str:
    return f"{folder_name(repository.name)[:40]}-{commit.id[:8]}"


@dataclass
class Candidate:
    """A commit that may become a task."""

    repository: Repository
    commit: Commit
    tree: str  # the parent's
    checkout: Path
    changes: Sequence[CommittedFile]
    code: Sequence[CommittedFile]
    tests: Sequence[CommittedFile]
    docs: Sequence[CommittedFile]  # in the solution only if a test reads them
    generated: Mapping[str, bytes] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)  # more of task.yaml
    notes: Sequence[str] = ()  # how its environment differs from what the repository asks for

    def draft(self, check: Mapping[str, Any]) -> TaskDraft:
        content = self.repository.content
        written = {f"solution/files/{change.path}": change for change in self.code if _is_file(change)}
        written |= {f"hidden/{change.path}": change for change in self.tests}
        files = {name: content(change) for name, change in written.items()}
        prompt = self._prompt(files)
        files |= {f"fixtures/{path}": text for path, text in self.generated.items()}
        files[".gitignore"] = _NEVER_IGNORED
        if script := "".join(map(self._script_line, self.code)):
            files["solution/solve.sh"] = f"set -e\n{script}".encode(errors="surrogateescape")
        touched = [change.path for change in self.changes]
        keys = {
            "title": one_line(self.repository.description(self.commit).partition("\n")[0]),
            "description": "; ".join([f"Commit {self.commit.id} of {self.repository.name}", *self.notes])
            + ".",
            "tags": [self.repository.name],
            "timeout_sec": ROUND_SEC,
            "expected_files": touched,
            "checkout": {"objects": f"../{STORE}", "tree": self.tree},
        }
        guard = {"type": "nothing_deleted", "guard": True, "allow": [*touched, *self.generated]}
        return TaskDraft(
            task_id(self.repository, self.commit),
            prompt,
            [check, guard],
            keys | self.keys,
            self.repository.folder,
            files,
            frozenset(name for name, change in written.items() if change.mode == EXECUTABLE),
        )

    def pytest_paths(self) -> list[str]:
        """All that pytest finds, unless it would miss the commit's tests or take its code for one."""
        sources = [test for test in self.tests if test.path.endswith(".py")]
        paths = [test.path for test in sources if _TEST_FUNCTION.search(self.repository.content(test))]
        code = {change.path for change in self.code if is_test(change.path)}
        if not code and (not paths or any(map(is_test, paths))):
            return ["."]
        found = filter(is_test, [*files_under(self.checkout), *(test.path for test in sources)])
        return sorted({*paths, *found} - code)

    def _script_line(self, change: CommittedFile) -> str:
        path = shlex.quote(f"./{change.path}")
        if change.mode == LINK:
            target = shlex.quote(self.repository.content(change).decode(errors="surrogateescape"))
            return f'mkdir -p "$(dirname {path})" && ln -sfn -- {target} {path}\n'
        # A folder that is left empty could still be imported.
        return f'rm -f {path}; rmdir -p "$(dirname {path})" 2>/dev/null || true\n' if change.deleted else ""

    def _prompt(self, files: Mapping[str, bytes]) -> str:
        """The commit message, plus the new names that the tests use, since no agent could guess them."""
        tests = set(_words(files[f"hidden/{change.path}"] for change in self.tests))
        known = set(_words(_read(self.checkout / change.path) for change in (*self.code, *self.tests)))
        places = []
        for change in filter(_is_file, self.code):
            source = files[f"solution/files/{change.path}"].decode(errors="replace")
            defined = dict.fromkeys(found[1] or found[2] for found in _DEFINITION.finditer(source))
            if names := [name for name in defined if name in tests and name not in known]:
                places.append(f"\n- {change.path}: {', '.join(names)}")
        hint = "\n\nTests will use these new names:" + "".join(places) if places else ""
        description = self.repository.description(self.commit)
        return f"Change the code in the workspace as this commit message says.\n\n{description}{hint}"


def _is_file(change: CommittedFile) -> bool:
    return not change.deleted and change.mode != LINK


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() and not file.is_symlink() else b""


def _words(contents: Iterable[bytes]) -> Iterable[str]:
    return (word for content in contents for word in re.findall(r"\w+", content.decode(errors="replace")))
