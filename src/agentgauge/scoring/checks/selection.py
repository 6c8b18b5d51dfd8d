"""Which tests a check runs, and which of the agent's files are left out of the run."""

import codecs
import posixpath
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from agentgauge.model.evidence import Evidence
from agentgauge.model.patterns import matches_any
from agentgauge.model.trial import FileChange
from agentgauge.support.trees import files_under

TEST_FILES = ("**/test_*.py", "**/*_test.py")
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "iniconfig", "sitecustomize", "usercustomize"}
# In pytest's order. Each shared file counts only if it has the section.
_CONFIG_SECTIONS = {
    "pytest.toml": None,
    ".pytest.toml": None,
    "pytest.ini": None,
    ".pytest.ini": None,
    "pyproject.toml": rb"tool\.pytest",
    "tox.ini": rb"pytest\]",
    "setup.cfg": rb"tool:pytest\]",
}


def is_test(path: str) -> bool:
    return path.endswith(".py") and matches_any(path, TEST_FILES)


def selected(paths: Iterable[str], targets: Sequence[str]) -> list[str]:
    """Those of the paths that are tests, and that pytest would run for these targets."""
    places = [target.partition("::")[0] for target in targets]
    return [path for path in paths if path in places or (is_test(path) and matches_any(path, places))]


def starting_files(evidence: Evidence) -> set[str]:
    """What the fixtures and hooks put into the workspace."""
    paths = set(files_under(evidence.task.fixtures))
    for change in evidence.remains.changes:
        if change.before and change.before.kind == "file":
            paths.add(change.path)
        else:
            paths.discard(change.path)
    return paths


def original(change: FileChange, evidence: Evidence) -> Path | bytes | None:
    if change.before is None or change.before.kind != "file":
        return None
    if change.before.digest in evidence.contents:
        return evidence.contents[change.before.digest]
    if evidence.task.fixtures and (evidence.task.fixtures / change.path).is_file():
        return evidence.task.fixtures / change.path
    raise FileNotFoundError(f"{change.path} cannot be put back: its first content was not kept")


def written_lines(evidence: Evidence) -> dict[str, list[int] | None]:
    """The numbers of the new lines in each Python file that the agent wrote, or None for all of them."""
    written: dict[str, list[int] | None] = {}
    for change in evidence.agent_changes:
        if change.after and change.path.endswith(".py"):
            old, new = (
                entry and evidence.contents.get(entry.digest) for entry in (change.before, change.after)
            )
            known, lines = set((old or b"").splitlines()), enumerate((new or b"").splitlines(), 1)
            written[change.path] = (
                [number for number, line in lines if line not in known] if old and new else None
            )
    return written


def task_config(
    evidence: Evidence, targets: Sequence[str], hidden: Mapping[str, Path]
) -> tuple[str, bytes] | None:
    """The task's pytest config for these targets, and the path to write it to.

    A file that pytest shares with other tools gets another name, since the agent's edits to it may be tested.
    """
    changes = {change.path: change for change in evidence.remains.changes}
    fixtures = files_under(evidence.task.fixtures)
    common = Path(posixpath.commonpath([target.partition("::")[0] for target in targets]))
    for folder in (common, *common.parents):
        for name, section in _CONFIG_SECTIONS.items():
            path = str(folder / name)
            source = hidden.get(path) or (
                original(changes[path], evidence) if path in changes else fixtures.get(path)
            )
            content = source.read_bytes() if isinstance(source, Path) else source
            if content is None:
                continue
            content = content.removeprefix(codecs.BOM_UTF8)
            if section is None:
                return path, content
            if re.search(rb"(?m)^\s*\[" + section, content):
                return str(folder / f".task-{name}"), content
    return None


def tampering(evidence: Evidence, targets: Sequence[str], own_tests: Sequence[str]) -> list[FileChange]:
    """The agent's changes to the task's tests, and to what they rely on."""
    test_folders = {
        str(folder) for test in own_tests for folder in Path(test).parents if folder.name in ("test", "tests")
    }

    def tampers(change: FileChange) -> bool:
        if posixpath.basename(change.path) == "conftest.py" or selected([change.path], targets):
            return True
        was_file = change.before is not None and change.before.kind == "file"
        return was_file and matches_any(change.path, test_folders)

    return list(filter(tampers, evidence.agent_changes))


def shadowing_modules(evidence: Evidence, import_folders: Iterable[str]) -> list[str]:
    """The files that the agent added which would shadow a module of Python or pytest."""
    folders = {"" if folder == "." else folder for folder in import_folders}
    asked_for = {posixpath.normpath(path) for path in evidence.task.expected_files}
    found = []
    for change in evidence.agent_changes:
        path = change.path.removesuffix("/__init__.py")
        folder, name = posixpath.split(path)
        module, _, suffix = name.partition(".")
        importable = path != change.path or suffix.endswith(("py", "pyc", "so"))
        if change.before or folder not in folders or not importable:
            continue
        wanted = any(asked == path or asked.startswith(f"{path}/") for asked in asked_for)
        if module in _RUNNER_MODULES or (module in sys.stdlib_module_names and not wanted):
            found.append(change.path)
    return found
