"""Reads commits, and sorts their changes into code, tests and documentation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath

from agentgauge.model.errors import UsageError
from agentgauge.support.git import GitError, git, split_names
from agentgauge.support.project_layout import belongs_to_tests

MAX_CHANGED_FILES = 1000
LINK, EXECUTABLE, _SUBMODULE, _ABSENT = "120000", "100755", "160000", "000000"
# By place, not by suffix: a Markdown file elsewhere may be a prompt or a template.
_DOCUMENTATION = re.compile(
    r"^(?:\.|(?:docs?|changelog|changes|news|newsfragments|releasenotes)(?:\.d)?/)|(?:^|/)\.[^/]*$"
    r"|(?:^|/)(?:readme|licen[cs]e|authors|contribut(?:ors|ing)|history|change(?:s|log)|news)[^/.]*"
    r"(?:\.(?:txt|mdx?|rst|adoc))?$",
    re.IGNORECASE,
)
_LOCK_FILE = re.compile(r"\.lock$|-lock\.(?:json|yaml)$")
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by|change-id|made-with):.*\n?|^-{5,}\n")
_VERSION = re.compile(r"\d+(?:\.\d+)+")


class LeftOutError(Exception):
    """A commit makes no task. The message says why."""


@dataclass(frozen=True)
class CommittedFile:
    """A file as a commit left it."""

    path: str
    mode: str
    blob: str

    @property
    def deleted(self) -> bool:
        return self.mode == _ABSENT


@dataclass(frozen=True)
class Commit:
    id: str
    parents: Sequence[str]
    time: datetime
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


class Repository:
    """A checkout, a folder within one, or a bare repository. It is only ever read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        try:
            self._prefix = self._text("rev-parse", "--show-prefix")
        except GitError as error:
            raise UsageError(f"{folder} cannot be read as a git repository: {error}") from None
        named = self.folder.parent if self.folder.name == ".git" else self.folder
        self.name = named.name.removesuffix(".git")

    def _text(self, *arguments: str) -> str:
        return git(self.folder, *arguments).decode(errors="replace").strip()

    def _log(self, *arguments: str) -> list[Commit]:
        options = ("-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H%n%P%n%cI%n%B")
        entries = (
            entry.split("\n", 3) for entry in self._text("log", *options, *arguments).split("\0") if entry
        )
        return [
            Commit(name, parents.split(), datetime.fromisoformat(time), message.replace("\r\n", "\n").strip())
            for name, parents, time, message in entries
        ]

    def last(self, count: int) -> list[Commit]:
        """A merge stands for the commits that it brought in."""
        return self._log(
            "--first-parent", f"--max-count={count}", "HEAD", "--", *(["."] if self._prefix else [])
        )

    def named(self, name: str) -> Commit:
        try:
            found = self._text("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except GitError:
            raise UsageError(f"{self.folder} has no commit {name!r}") from None
        return self._log("--max-count=1", found, "--")[0]

    def tree(self, commit: str) -> str:
        return self._text("rev-parse", "--verify", f"{commit}:{self._prefix}")

    def changes(self, commit: Commit) -> list[CommittedFile]:
        if not commit.parents:
            raise LeftOutError("it has no parent, or the clone is too shallow to hold it")
        trees = self.tree(commit.parents[0]), self.tree(commit.id)
        fields = split_names(git(self.folder, "diff-tree", "-r", "-z", "--no-renames", *trees))
        rows = [(path, entry[1:].split()) for entry, path in zip(fields[::2], fields[1::2], strict=True)]
        if len(rows) > MAX_CHANGED_FILES:
            raise LeftOutError(f"it changes more than {MAX_CHANGED_FILES:,} files")
        return [CommittedFile(path, entry[1], entry[3]) for path, entry in rows if _SUBMODULE not in entry]

    def files_above(self, commit: str, name: str) -> dict[str, bytes]:
        """The files of that name in the folders above this one, by their paths from the repository's top."""
        paths = [str(parent / name) for parent in PurePosixPath(self._prefix).parents]
        if not paths:
            return {}
        found = git(self.folder, "ls-tree", "--full-tree", "--name-only", "-z", commit, "--", *paths)
        return {path: git(self.folder, "cat-file", "blob", f"{commit}:{path}") for path in split_names(found)}

    def content(self, change: CommittedFile) -> bytes:
        return git(self.folder, "cat-file", "blob", change.blob)

    def is_shipped(self, commit: Commit, path: str) -> bool:
        """Whether it is a Python module that is only named like a test: the code around it imports it."""
        file = PurePosixPath(path)
        if file.suffix != ".py" or len(file.parts) == 1 or belongs_to_tests(f"{file.parent}/"):
            return False
        # The second form is a line of an import in brackets.
        name = re.escape(file.stem)
        patterns = ("-e", rf"^\s*(from|import)\s([^#]*\W)?{name}(\W|$)", "-e", rf"^\s+{name}( as \w+)?,\s*$")
        around = f"{file.parts[0]}/*.py"
        try:
            found = split_names(git(self.folder, "grep", "-lzE", *patterns, commit.id, "--", around))
        except GitError:  # no file matches
            return False
        return not all(belongs_to_tests(each.partition(":")[2]) for each in found)

    def description(self, commit: Commit) -> str:
        """The message without trailers. For a merge, the messages of the merged commits are added."""
        messages = [commit.message]
        if len(commit.parents) > 1:
            merged = self._log("--no-merges", "--reverse", f"{commit.parents[0]}..{commit.id}", "--")
            own = re.sub(r"\AMerge .*", "", commit.message).strip()
            messages = [own, *(each.message for each in merged)]
        texts = (_TRAILER.sub("", message).strip() for message in messages)
        return "\n\n".join(dict.fromkeys(filter(None, texts)))

    def version(self, commit: str) -> str:
        """The version of the last tag before the commit, for projects that take their version from git."""
        try:
            found = _VERSION.search(
                self._text("describe", "--tags", "--abbrev=0", "--match=*[0-9].[0-9]*", commit)
            )
        except GitError:
            found = None
        return found[0] if found else "0.1.0"


def split_changes(
    changes: Sequence[CommittedFile], is_shipped: Callable[[str], bool]
) -> tuple[list[CommittedFile], list[CommittedFile], list[CommittedFile]]:
    """The changes to code, the test files that were written, and the changes to documentation."""
    tests = [change for change in changes if belongs_to_tests(change.path) and not is_shipped(change.path)]
    others = [change for change in changes if change not in tests and not _LOCK_FILE.search(change.path)]
    docs = [change for change in others if _DOCUMENTATION.search(change.path)]
    code = [change for change in others if change not in docs]
    tests = [change for change in tests if not change.deleted and change.mode != LINK]
    if not (code and tests):
        raise LeftOutError(
            f"it changes {'no tests' if code else 'no code' if tests else 'neither code nor tests'}"
        )
    if odd := [change.path for change in changes if not change.path.isprintable()]:
        raise LeftOutError(f"the name {odd[0]!r} is not printable text")
    return code, tests, docs
