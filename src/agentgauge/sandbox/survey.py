"""Walks the folders that an agent may read, and sorts their files into readable and hidden."""

import os
from collections import deque
from collections.abc import Iterable, Iterator

from agentgauge.model.errors import UsageError
from agentgauge.model.hiding import WhyHidden
from agentgauge.model.process import OwnFiles, SandboxSettings
from agentgauge.sandbox import recognition
from agentgauge.sandbox.file_search import FileSearch, Kind, list_folder
from agentgauge.sandbox.installs import INSTALL_MARKS, PACKAGE_FOLDERS

MAX_ENTRIES = 2_000_000
MAX_GRANTED_SINGLY = 1_000  # each is a rule, which slows the start of a process

# Left by tools and editors, so not part of the agent's version.
_UNVERSIONED_PREFIXES = (
    *(
        "__pycache__",
        ".cache",
        ".hypothesis",
        ".idea",
        ".vscode",
        ".ipynb_checkpoints",
        "htmlcov",
        ".coverage",
    ),
    *(".mypy_cache", ".pytest_cache", ".ruff_cache", ".DS_Store", "Thumbs.db", "nohup.out", ".#", "._"),
)
_UNVERSIONED_SUFFIXES = ("~", "#", ".egg-info", ".pyc", ".swp", ".swo", ".bak", ".orig", ".log", ".pid")


def is_unversioned(name: str) -> bool:
    return name.startswith(_UNVERSIONED_PREFIXES) or name.endswith(_UNVERSIONED_SUFFIXES)


class FolderScan:
    """One walk over files and folders, all given by their real paths."""

    def __init__(
        self,
        settings: SandboxSettings,
        skipped: set[str],
        allowed: set[str],
        named: set[str],
        writable: set[str],
    ) -> None:
        self._skipped = skipped
        self._allowed = allowed  # never hidden
        self._named = named  # by the agent's command
        self._writable = writable
        self._project = os.path.realpath(settings.project_root)
        self._found = OwnFiles()
        self._files = FileSearch(settings, named)
        self._tables = set(map(os.path.realpath, settings.other_suites))
        self._to_inspect: list[tuple[str, str, Kind]] = []

    def walk(self, roots: Iterable[tuple[str, Kind]]) -> OwnFiles:
        """Breadth first, so that the top folders are the ones that are granted file by file."""
        waiting, seen = deque(roots), set()
        entry_count = rule_count = 0
        while waiting:
            path, kind = waiting.popleft()
            if path in seen or path in self._skipped:
                continue
            seen.add(path)
            if not os.path.isdir(path):
                self._visit_file(path, os.path.basename(path), kind)
                continue
            entries = list_folder(path)
            if (entry_count := entry_count + len(entries)) > MAX_ENTRIES:
                raise UsageError(
                    f"the folders that the agent may read hold more than {MAX_ENTRIES:,} entries, too many "
                    f"to search for answers and keys (reached at {path}); grant less, or list it under `deny`"
                )
            names = {entry.name.lower() for entry in entries}
            if self._hides_folder(path, names):
                continue
            kind = self._kind_of(path, names, kind)
            if kind is Kind.INSTALL and os.path.basename(path) == "agentgauge":
                continue  # its suites are masked, and its templates are no reports
            waiting += [(folder, kind) for folder in self._visit_entries(entries, kind)]
            if kind is Kind.OWN and rule_count + len(entries) <= MAX_GRANTED_SINGLY:
                rule_count += len(entries)
                self._found.listings[path] = [entry.path for entry in entries if not entry.is_symlink()]
        for file in self._to_inspect:
            self._inspect(*file)
        self._files.save_cache()
        self._found.keys.update(self._files.secrets)
        return self._found

    def _visit_entries(self, entries: list[os.DirEntry[str]], kind: Kind) -> Iterator[str]:
        """Queue the files for inspection, and yield the subfolders to enter."""
        for entry in entries:
            if entry.name in recognition.HISTORIES:
                if entry.path.startswith(f"{self._project}/"):
                    self._hide(entry.path, WhyHidden.HISTORY)
            elif entry.is_dir(follow_symlinks=False):
                if kind is not Kind.FOREIGN or entry.name not in PACKAGE_FOLDERS:
                    yield entry.path
            elif entry.path not in self._skipped:
                self._visit_file(entry.path, entry.name, kind)

    def _kind_of(self, folder: str, names: set[str], outer: Kind) -> Kind:
        name = os.path.basename(folder)
        if outer is not Kind.FOREIGN and (name in PACKAGE_FOLDERS or not INSTALL_MARKS.isdisjoint(names)):
            return Kind.INSTALL
        generated = "cachedir.tag" in names or folder == f"{self._project}/config/schemas"
        unversioned = generated or folder in self._writable or is_unversioned(name)
        return (
            Kind.UNVERSIONED if outer is Kind.OWN and unversioned and not self._holds_agent(folder) else outer
        )

    def _holds_agent(self, folder: str) -> bool:
        return any(f"{path}/".startswith(f"{folder}/") for path in (self._project, *self._named))

    def _hides_folder(self, folder: str, names: set[str]) -> bool:
        reason = recognition.folder_reason(folder, names)
        # A virtual environment is often called .env too.
        if not reason and recognition.has_key_name(os.path.basename(folder)):
            reason = WhyHidden.KEY_FILE if INSTALL_MARKS.isdisjoint(names) else None
        return reason is not None and not self._holds_agent(folder) and self._hide(folder, reason)

    def _hide(self, path: str, reason: WhyHidden) -> bool:
        if (real := os.path.realpath(path)) in self._allowed:
            return False
        self._found.hidden[real] = reason.value
        return True

    def _visit_file(self, path: str, name: str, kind: Kind) -> None:
        if self._files.is_key_file(path, name, kind):
            self._hide(path, WhyHidden.KEY_FILE)
        elif not (path in self._tables and self._hide(path, WhyHidden.TABLE)):
            self._to_inspect.append((path, name, kind))

    def _inspect(self, path: str, name: str, kind: Kind) -> None:
        try:
            digest, reason = self._files.inspect(path, name, kind)
        except OSError:
            return  # gone, or as unreadable to the agent
        if reason and self._hide(path, reason):
            return
        if digest and kind is Kind.OWN and not is_unversioned(name):
            self._found.digests[path] = digest
