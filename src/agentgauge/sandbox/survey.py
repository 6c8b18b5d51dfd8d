"""Walks the folders that an agent may read, and tells its own files from those to hide."""

import contextlib
import hashlib
import io
import json
import os
import re
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from agentgauge.model.errors import UsageError
from agentgauge.model.process import OwnFiles, SandboxSettings
from agentgauge.model.redaction import Redactor, holds_key
from agentgauge.sandbox import recognition
from agentgauge.sandbox.originals import Originals
from agentgauge.sandbox.recognition import Reason
from agentgauge.support.digests import content_digest, data_digest, file_digest
from agentgauge.support.output import replacing

MAX_ENTRIES = 2_000_000
MAX_GRANTED_SINGLY = 1_000  # each is a rule, which slows the start of a process
_WHOLE_BYTES = 16 << 20  # of a larger file, evenly spaced samples are read
_SAMPLES, _SAMPLE_BYTES = 64, 64 << 10
_ARCHIVE_BYTES, _ARCHIVE_DEPTH = 256 << 20, 3
_WORTH_CACHING_BYTES = 8 << 20  # read in all, each file counting as at least one block
_SETTLED_NS = 2 * 10**9  # a file may change again within its clock's tick

_INSTALL_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_INSTALLS = ("node_modules", "site-packages")
_COMPILED = (".pyc", ".so", ".map", ".node", ".wasm", ".a")
# Left by tools and editors, so no part of the agent's version.
_LITTER = re.compile(
    r"__pycache__|\.cache|\.\w+_cache|\.hypothesis|\.idea|\.vscode|\.ipynb_checkpoints|htmlcov|\.coverage.*"
    r"|\.DS_Store|Thumbs\.db|nohup\.out|\.#.*|#.*#|\._.*|.*(?:~|\.(?:egg-info|pyc|sw[op]|bak|orig|log|pid))"
)


class Kind(Enum):
    """Whose files a folder holds."""

    OWN = auto()
    LITTER = auto()  # searched like the agent's own, but no part of its version
    INSTALL = auto()  # packages, whose code is not searched, and whose test keys are no secret
    FOREIGN = auto()  # outside the project and not the agent's, so searched by name alone


def read_samples(path: str, size: int) -> bytes:
    """A file's content, or samples from all over it where it is large."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if size <= _WHOLE_BYTES:
            return os.read(descriptor, size)
        starts = ((size - _SAMPLE_BYTES) * index // (_SAMPLES - 1) for index in range(_SAMPLES))
        return b"".join([*(os.pread(descriptor, _SAMPLE_BYTES, start) for start in starts), b"%d" % size])
    finally:
        os.close(descriptor)


def list_folder(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _redirected_output() -> set[tuple[int, int]]:
    """The device and inode of each file that this command writes to, or another of its pipeline, as `tee`."""
    written = ["/dev/fd/1", "/dev/fd/2"]
    for process in list_folder("/proc"):
        with contextlib.suppress(OSError):
            if process.name.isdigit() and os.getpgid(int(process.name)) == os.getpgrp():
                for link in list_folder(f"{process.path}/fd"):
                    with contextlib.suppress(OSError):
                        if link.stat(follow_symlinks=False).st_mode & 0o600 == stat.S_IWUSR:
                            written.append(link.path)
    found = set()
    for path in written:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found.add((status.st_dev, status.st_ino))
    return found


class Survey:
    """One walk over files and folders, all given by their real paths."""

    def __init__(
        self,
        settings: SandboxSettings,
        skipped: set[str],
        allowed: set[str],
        named: set[str],
        writable: set[str],
    ) -> None:
        self._settings = settings
        self._skipped = skipped
        self._allowed = allowed  # never hidden
        self._named = named  # by the agent's command
        self._writable = writable
        self._project = os.path.realpath(settings.project_root)
        self._found = OwnFiles()
        self._clean: dict[str, str] = {}
        self._settled = time.time_ns() - _SETTLED_NS
        self._bytes_read = 0

    @cached_property
    def _originals(self) -> Originals:
        return Originals(self._settings.originals)

    @cached_property
    def _logs(self) -> set[tuple[int, int]]:
        return _redirected_output()

    def walk(self, roots: Iterable[tuple[str, Kind]]) -> OwnFiles:
        """Breadth first, so that the folders nearest the top are those granted file by file."""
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
        self._save_cache()
        return self._found

    def _visit_entries(self, entries: list[os.DirEntry[str]], kind: Kind) -> Iterator[str]:
        """Search the files, and give the folders to enter."""
        for entry in entries:
            if entry.name in recognition.HISTORIES:
                if entry.path.startswith(f"{self._project}/"):
                    self._hide(entry.path, Reason.HISTORY)
            elif entry.is_dir(follow_symlinks=False):
                if kind is not Kind.FOREIGN or entry.name not in _INSTALLS:
                    yield entry.path
            elif entry.path not in self._skipped:
                self._visit_file(entry.path, entry.name, kind)

    def _kind_of(self, folder: str, names: set[str], outer: Kind) -> Kind:
        name = os.path.basename(folder)
        if outer is not Kind.FOREIGN and (name in _INSTALLS or not _INSTALL_MARKS.isdisjoint(names)):
            return Kind.INSTALL
        generated = "cachedir.tag" in names or folder == f"{self._project}/config/schemas"
        is_litter = generated or folder in self._writable or _LITTER.fullmatch(name)
        return Kind.LITTER if outer is Kind.OWN and is_litter and not self._holds_agent(folder) else outer

    def _holds_agent(self, folder: str) -> bool:
        return any(f"{path}/".startswith(f"{folder}/") for path in (self._project, *self._named))

    def _hides_folder(self, folder: str, names: set[str]) -> bool:
        reason = recognition.folder_reason(folder, names)
        # A virtual environment is often called .env too.
        if not reason and recognition.has_key_name(os.path.basename(folder)):
            reason = Reason.KEY if _INSTALL_MARKS.isdisjoint(names) else None
        return reason is not None and not self._holds_agent(folder) and self._hide(folder, reason)

    def _hide(self, path: str, reason: Reason) -> bool:
        if (real := os.path.realpath(path)) in self._allowed:
            return False
        self._found.hidden[real] = reason.value
        return True

    def _visit_file(self, path: str, name: str, kind: Kind) -> None:
        if kind is Kind.INSTALL and (recognition.has_code_name(name) or name.endswith(_COMPILED)):
            return
        if kind is Kind.FOREIGN:
            if recognition.is_env_file(name) and os.path.isfile(path):
                self._hide(path, Reason.KEY)
            return
        try:
            digest = self._search_file(path, name, kind)
        except OSError:
            return  # gone, or as unreadable to the agent
        if digest and kind is Kind.OWN and not _LITTER.fullmatch(name):
            self._found.digests[path] = digest

    def _search_file(self, path: str, name: str, kind: Kind) -> str | None:
        """Hide it, or give its digest. An empty file has none, so a silent `2> errors` changes no version."""
        status = os.lstat(path)
        if kind is not Kind.INSTALL and recognition.has_key_name(name) and os.path.isfile(path):
            self._found.keys.update(recognition.secret_settings(read_samples(path, os.stat(path).st_size)))
            self._hide(path, Reason.KEY)
            return None
        if stat.S_ISLNK(status.st_mode):
            return data_digest(os.readlink(path).replace(self._project, ""))
        if not stat.S_ISREG(status.st_mode):
            return None
        if (status.st_dev, status.st_ino) in self._logs and self._hide(path, Reason.LOG):
            return None
        if not (size := status.st_size):
            return None
        stamp = f"{status.st_ino} {size} {status.st_mtime_ns} {status.st_ctime_ns} {kind.value}"
        digest = self._cache.get(stamp)
        if digest is None or self._originals.has_size(size):
            content = read_samples(path, size)
            self._bytes_read += max(len(content), 4096)
            digest = hashlib.sha256(content).hexdigest()
            whole_digest = (
                digest if size <= _WHOLE_BYTES or not self._originals.has_size(size) else file_digest(path)
            )
            reason = Reason.COPY if self._originals.has_digest(size, whole_digest) else None
            if reason := reason or self._reason(path, name, content, kind):
                return self._suspect(path, name, content, reason)
            digest = digest[:16]
        if status.st_ctime_ns < self._settled:
            self._clean[stamp] = digest
        return digest

    def _reason(
        self, path: str | io.BytesIO, name: str, content: bytes, kind: Kind, depth: int = 0
    ) -> Reason | None:
        if recognition.is_archive(content):
            return Reason.ARCHIVE if self._archive_is_unsafe(path, kind, depth) else None
        if reason := recognition.answers_in(content):
            return reason
        if self._originals.shares_rows(content):
            return Reason.COPY
        if kind is Kind.INSTALL:
            return Reason.KEY if recognition.is_env_file(name) and holds_key(content) else None
        if recognition.is_run_name(name):
            return Reason.OUTPUT
        has_keys = recognition.holds_credentials(name, content)
        return Reason.KEY if has_keys or any(key in content for key in self._known_keys) else None

    def _archive_is_unsafe(self, source: str | io.BytesIO, kind: Kind, depth: int) -> bool:
        budget = _ARCHIVE_BYTES
        try:
            with open(source, "rb") if isinstance(source, str) else source as file:
                for path, content in recognition.archive_members(file):
                    name = os.path.basename(path)
                    if (
                        not set(path.split("/")).isdisjoint(recognition.HISTORIES)
                        or (kind is not Kind.INSTALL and recognition.is_env_file(name))
                        or self._originals.has_digest(len(content), content_digest(content))
                        or (budget := budget - len(content)) < 0
                    ):
                        return True
                    # Libraries and models, whose code names keys without holding any.
                    is_compiled = path.endswith((".class", *_COMPILED))
                    searchable = not is_compiled and (
                        depth < _ARCHIVE_DEPTH or not recognition.is_archive(content)
                    )
                    if searchable and self._reason(io.BytesIO(content), name, content, kind, depth + 1):
                        return True
        except ValueError:
            return kind is not Kind.INSTALL and depth == 0
        return False

    def _suspect(self, path: str, name: str, content: bytes, reason: Reason) -> str | None:
        """Hide a file, unless it is code that the agent runs. Then give its digest, which no key changes."""
        code = recognition.is_code(name, content)
        keys = recognition.secret_settings(content, code=code)
        self._found.keys.update(keys)
        if not (code and self._is_run(path, reason)) and self._hide(path, reason):
            return None
        return content_digest(Redactor([*keys, *self._settings.keys]).content(content))[:16]

    def _is_run(self, path: str, reason: Reason) -> bool:
        """Whether the config names the code, a package holds it, or code nearby imports or starts it."""
        folder, name = os.path.split(path)
        in_package = name.endswith(".py") and os.path.exists(f"{folder}/__init__.py")
        if path in self._named or (in_package and reason is Reason.KEY):
            return True
        stem = re.escape(os.fsencode(os.path.splitext(name)[0]))
        use = re.compile(
            rb"(?m)(?:\b(?:import|from|require|source|python3?|node|sh|bash)\b|^\s*\. )[^\n]{0,200}\b%s\b"
            % stem
        )
        return any(use.search(code) for code in self._code_near(path))

    def _code_near(self, path: str) -> Iterator[bytes]:
        folder = os.path.dirname(path)
        beside = (entry.path for up in (folder, os.path.dirname(folder)) for entry in list_folder(up))
        for other in (*self._named, *filter(recognition.has_code_name, beside)):
            if other != path and os.path.isfile(other) and os.access(other, os.R_OK):
                yield read_samples(other, os.path.getsize(other))

    @cached_property
    def _known_keys(self) -> list[bytes]:
        return [os.fsencode(key) for key in self._settings.keys if recognition.looks_random(key)]

    @cached_property
    def _cache_key(self) -> str:
        """What decides whether a file is clean, beside its content."""
        rules = [file_digest(module) for module in (__file__, recognition.__file__)]
        return data_digest([rules, self._originals.data_sets, sorted(self._known_keys)])

    @cached_property
    def _cache(self) -> dict[str, str]:
        """The digests of the files that were clean last time, by their inode, size and times."""
        try:
            return dict(json.loads(Path(self._settings.cache or "").read_bytes())[self._cache_key])
        except (OSError, ValueError, LookupError, TypeError):
            return {}

    def _save_cache(self) -> None:
        if self._settings.cache and self._bytes_read > _WORTH_CACHING_BYTES and self._clean:
            with contextlib.suppress(OSError), replacing(self._settings.cache) as file:
                file.write(json.dumps({self._cache_key: self._clean}))
