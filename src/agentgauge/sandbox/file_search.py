"""Inspects the agent's files: the digest of each, whether to hide it, and the secrets in it."""

import contextlib
import hashlib
import io
import json
import os
import re
import stat
import time
from collections.abc import Iterator
from enum import StrEnum, auto
from functools import cached_property
from pathlib import Path

from agentgauge.model.hiding import WhyHidden
from agentgauge.model.process import SandboxSettings
from agentgauge.model.redaction import Redactor, holds_key
from agentgauge.sandbox import originals, recognition
from agentgauge.sandbox.originals import Originals
from agentgauge.support.digests import content_digest, data_digest, file_digest
from agentgauge.support.output import replacing

_WHOLE_BYTES = 16 << 20  # of a larger file, evenly spaced samples are read
_SAMPLES, _SAMPLE_BYTES = 64, 64 << 10
_ARCHIVE_BYTES, _ARCHIVE_DEPTH = 256 << 20, 3
_WORTH_CACHING_BYTES = 8 << 20  # read in all
_BLOCK_BYTES = 4096  # the minimum cost of reading a file
_SETTLED_NS = 2 * 10**9  # a newer file could change again without its timestamp changing
_COMPILED = (".pyc", ".so", ".map", ".node", ".wasm", ".a")

Verdict = tuple[str | None, WhyHidden | None]  # a file's digest, and why to hide it


class Kind(StrEnum):
    """How a folder's files are treated."""

    OWN = auto()
    UNVERSIONED = auto()  # searched like the agent's own files, but not part of its version
    INSTALL = auto()  # installed packages: their code is not searched, and their test keys are not secrets
    FOREIGN = auto()  # outside the project and not the agent's, so only file names are checked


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
    """The device and inode of each file that this command, or `tee` in its pipeline, writes to."""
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


class FileSearch:
    """Decides which files to hide, and collects the secrets to redact.

    `named` holds the files that the agent's command names. Give every file to `is_key_file` before the first
    call of `inspect`, which hides files that hold a key from one of those.
    """

    def __init__(self, settings: SandboxSettings, named: set[str]) -> None:
        self._settings, self._named = settings, named
        self._clean: dict[str, str] = {}
        self._stable_before = time.time_ns() - _SETTLED_NS
        self._bytes_read = 0
        self.secrets: list[str] = []

    @cached_property
    def _originals(self) -> Originals:
        return Originals(self._settings.originals)

    @cached_property
    def _logs(self) -> set[tuple[int, int]]:
        return _redirected_output()

    def is_key_file(self, path: str, name: str, kind: Kind) -> bool:
        if kind is Kind.FOREIGN:
            return recognition.is_env_file(name) and os.path.isfile(path)
        if kind is Kind.INSTALL or not recognition.may_be_key_file(name) or not os.path.isfile(path):
            return False
        secrets: set[str] = set()
        with contextlib.suppress(OSError):
            content = recognition.as_utf8(read_samples(path, os.path.getsize(path)))
            secrets = recognition.key_file_secrets(content)
        self.secrets += secrets
        return bool(secrets) or recognition.has_key_name(name)

    def inspect(self, path: str, name: str, kind: Kind) -> Verdict:
        """An empty file has no digest, so that a silent `2> errors` changes no version. Raises `OSError`."""
        if kind is Kind.FOREIGN:
            return None, None
        if kind is Kind.INSTALL and (recognition.has_code_name(name) or name.endswith(_COMPILED)):
            return None, None
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return data_digest(os.readlink(path).replace(str(self._settings.project_root), "")), None
        if not stat.S_ISREG(status.st_mode):
            return None, None
        if (status.st_dev, status.st_ino) in self._logs:
            return None, WhyHidden.LOG
        return self._inspect_content(path, name, kind, status) if status.st_size else (None, None)

    def _inspect_content(self, path: str, name: str, kind: Kind, status: os.stat_result) -> Verdict:
        size, secret_count = status.st_size, len(self.secrets)
        stamp = f"{status.st_ino} {size} {status.st_mtime_ns} {status.st_ctime_ns} {kind}"
        digest = self._cache.get(stamp)
        if digest is None:
            content = read_samples(path, size)
            self._bytes_read += max(len(content), _BLOCK_BYTES)
            if reason := self._reason(path, name, content, kind):
                return self._hide_unless_run(path, name, content, reason)
            digest = hashlib.sha256(content).hexdigest()[:16]
        # A file with a password is read in every run, since the cache must not hold the password.
        if status.st_ctime_ns < self._stable_before and len(self.secrets) == secret_count:
            self._clean[stamp] = digest
        # Not cached, since the tasks may have changed.
        if self._originals.has_size(size):
            whole = digest if size <= _WHOLE_BYTES else file_digest(path)
            if self._originals.has_digest(size, whole):
                return self._hide_unless_run(path, name, read_samples(path, size), WhyHidden.COPY)
        return digest, None

    def _reason(
        self, path: str | io.BytesIO, name: str, content: bytes, kind: Kind, depth: int = 0
    ) -> WhyHidden | None:
        if recognition.is_archive(content):
            return WhyHidden.ARCHIVE if self._archive_is_unsafe(path, kind, depth) else None
        content = recognition.as_utf8(content)
        plain = recognition.is_plain(content)
        if not plain and (reason := recognition.answers_in(content)):
            return reason
        if self._originals.shares_rows(content):
            return WhyHidden.COPY
        if kind is Kind.INSTALL:
            return WhyHidden.KEY if recognition.is_env_file(name) and holds_key(content) else None
        if recognition.is_run_name(name):
            return WhyHidden.OUTPUT
        if not plain and b"\0" not in content:
            self.secrets += recognition.secret_settings(content, code=recognition.is_code(name, content))
        has_key = (not plain and holds_key(content)) or any(key in content for key in self._known_keys)
        return WhyHidden.KEY if has_key else None

    def _archive_is_unsafe(self, source: str | io.BytesIO, kind: Kind, depth: int) -> bool:
        budget = _ARCHIVE_BYTES
        try:
            with open(source, "rb") if isinstance(source, str) else source as file:
                for path, content in recognition.archive_members(file):
                    name = os.path.basename(path)
                    if (
                        not set(path.split("/")).isdisjoint(recognition.HISTORIES)
                        or (kind is not Kind.INSTALL and recognition.has_key_name(name))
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

    def _hide_unless_run(self, path: str, name: str, content: bytes, reason: WhyHidden) -> Verdict:
        """Code that the agent runs stays readable. Rotating a key in it does not change its digest."""
        keys = [*map(os.fsdecode, self._known_keys), *self._settings.keys]
        digest = content_digest(Redactor(keys).content(content))[:16]
        return digest, None if recognition.is_code(name, content) and self._is_run(path, reason) else reason

    def _is_run(self, path: str, reason: WhyHidden) -> bool:
        """Whether the config names the code, a package holds it, or code nearby imports or starts it."""
        folder, name = os.path.split(path)
        in_package = name.endswith(".py") and os.path.exists(f"{folder}/__init__.py")
        if path in self._named or (in_package and reason is WhyHidden.KEY):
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
        """The run's keys and those of key files, where they are too long to be ordinary words."""
        in_key_files = (key for key in self.secrets if len(key) >= 16 and any(map(str.isdigit, key)))
        return list(map(os.fsencode, {*filter(recognition.looks_random, self._settings.keys), *in_key_files}))

    @cached_property
    def _cache_key(self) -> str:
        """Everything besides a file's content that decides whether it is hidden."""
        rules = [file_digest(module) for module in (__file__, recognition.__file__, originals.__file__)]
        return data_digest(
            [rules, list(map(file_digest, self._originals.data_sets)), sorted(self._known_keys)]
        )

    @cached_property
    def _cache(self) -> dict[str, str]:
        """The digests of the files that needed no hiding last time, keyed by inode, size and times."""
        key = self._cache_key  # which settles the known keys, before any other file adds its passwords
        try:
            return dict(json.loads(Path(self._settings.cache or "").read_bytes())[key])
        except (OSError, ValueError, LookupError, TypeError):
            return {}

    def save_cache(self) -> None:
        if self._settings.cache and self._bytes_read > _WORTH_CACHING_BYTES and self._clean:
            with contextlib.suppress(OSError), replacing(self._settings.cache) as file:
                file.write(json.dumps({self._cache_key: self._clean}))
