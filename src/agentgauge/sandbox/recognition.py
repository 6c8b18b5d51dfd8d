"""Recognises files and folders that hold answers or keys by their name or format, never by their prose."""

import bz2
import codecs
import contextlib
import csv
import gzip
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import re2

from agentgauge.model.hiding import WhyHidden
from agentgauge.model.redaction import KEY_SHAPES
from agentgauge.support.plugins import CHECKS, TASK_FORMATS

HISTORIES = (".git", ".hg", ".jj", ".svn")
_CODE_SUFFIXES = (
    *(".py", ".pyi", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".sh", ".bash"),
    *(".rb", ".pl", ".php", ".lua", ".r", ".go", ".rs", ".java", ".kt", ".cs", ".c", ".h", ".cpp", ".hpp"),
)
_ENV_FILE = re.compile(r"^\.env|\.env(?:rc)?(?:$|[.#~])", re.IGNORECASE)
_KEY_NAMES = frozenset(
    {".netrc", "_netrc", ".pgpass", ".pypirc", ".git-credentials", ".htpasswd", ".ssh", ".aws", ".gnupg"}
    | {f"id_{kind}" for kind in ("rsa", "dsa", "ecdsa", "ed25519")}
    | {
        f"{stem}.{suffix}"
        for stem in ("secret", "secrets", ".secrets", "credentials", ".credentials")
        for suffix in ("json", "toml", "yaml", "yml", "ini")
    }
)
_KEY_SUFFIXES = (".p12", ".pfx", ".jks", ".kdbx", ".tfstate", ".tfstate.backup")

_RUN_ID = r"20\d{6}-\d{6}-\d{3}[0-9a-f]{4}\b"
_RUN_NAME = re.compile(rf"{_RUN_ID}(?:\.lock|\.draft|\.db.*)?")
_OUTPUT_MARKS = (
    # Build numbers can look like a run id, so one counts only where it is labelled as such.
    rf'(?:\b[Rr]uns?|运行|"(?:id|runId|run_id|session_id)"|#\d+ \S+)'
    rf"(?:\W|</?\w+[^<>]*>|\\\\){{1,20}}{_RUN_ID}",
    r'"(?:agent_digest|prompts_digest|by_probe|not_rescored|ranAt|unrelatedChangeRate)"\s*:',
    r'<testsuites name="agentgauge"|"stringValue":\s*"agentgauge"',
    r"\d+ tasks?,[^\n]{0,60} sandbox (?:native|container|none)",
    r"(?:PASS|REGRESSED|INCONCLUSIVE) after \d+ trial",
)
_RUN_FILE_ID = slice(68, 72), b"AGAU"  # SQLite's application id
_GIT_OBJECT = re.compile(rb"PACK\0\0\0[\2\3]|# v[23] git bundle\n")
_LOOSE_OBJECT = re.compile(rb"(?:blob|tree|commit) \d+\0")

# Each pattern captures a setting's name and value.
_VARIABLE = (
    r"(?m)^[ \t]*(?:export[ \t]+)?([A-Z0-9_]*(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS|_PWD|_PAT))"
    r"""[ \t]*=[ \t]*["']?([^\s"'$(){}<>\[\]]{8,})["']?[ \t\r]*(?:#.*)?$"""
)
_CONSTANT = (
    r"(?im)(?:^[ \t]*\w*|:_)(api_?key|secret(?:_key)?|password|authtoken)"
    r"""(?:[ \t]*=[ \t]*["']|=)([^\s"'$(){}<>\[\],.]{8,})["']?[ \t\r]*$"""
)
_SETTING = (  # also in XML, and in the escaped code of a notebook
    r"(?i)((?:api|access|secret|private|account)[_-]?key|secret|(?:auth|access|refresh|api)[_-]?token|token"
    r"""|passw(?:or)?d|[_"]auth|authorization)(?:\\?["']\]?)?(?:[ \t]*[=:][ \t]*(?:\\?["'])?|>)"""
    r"""(?:bearer |basic )?([^\s"'$(){}<>\[\],;\\]{8,})(?:["'\s,;]|\\["']|</|$)"""
)
_LOGIN = r"(://[^/\s:@]*:|\blogin\s+\S+\s+password\s+)([^/\s@${}<>]{8,})[@\s]"
_SENTENCE = (
    r"(?i)(pass(?:word|code|phrase) is:?|(?:密码|口令)(?:\xef\xbc\x9a|[:=]|是|为)+)"  # a full-width colon
    r"""[ \t]*["'`]?([\w!@#%^&+=.-]{7,}[\w@#%^&+=])"""
)
_PASSWORD_COLUMN = r"(?i)\A(?:[^\n]*[,;\t])?\"?(?:passw(?:or)?d|密码)\"?(?:[,;\t][^\n]*)?\r?\n"
_AMBIGUOUS_NAME = re.compile(
    r"(?<!api)(?<!access)(?<!auth)(?<!secret)(?<![_-])[_-]?(?:key|token)$", re.IGNORECASE
)
_PLACEHOLDER = re.compile(
    r"(?i:your|example|placeholder|change.?(?:me|this)|redacted|xxx|\*\*\*|\.\.\.|environ|\.env\b|^pass(?:word)?$)"
    r"|^[A-Z]+(?:_[A-Z0-9]+)+$|^[~.]*/|^\w+://|^\d+$"
)
_NAMES_A_KEY = re.compile(
    r"(?i)(?:key|token|secret|credential|passw(?:or)?d)s?(?:\.(?:txt|json|ya?ml|toml|ini))?$|^\.npmrc$"
)
_ONE_WORD = re.compile(rb"(?:\xef\xbb\xbf)?\s*((?=\S*\d)(?=\S*[A-Za-z])[\w+/=.:!@#%^&*-]{8,500})\s*")
_RANDOM_WORD = re.compile(r"(?=[a-z-]*\d)(?=[\d-]*[a-z])(?:[a-z\d]{16}|[a-f\d-]{36})", re.IGNORECASE)
# A larger file is data, whose `password` or `token` fields are records and not settings.
_LARGEST_SETTINGS_BYTES = 32 << 10

_STREAMS = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
_UNSUPPORTED_ARCHIVES = (b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\x28\xb5\x2f\xfd")  # the last is Zstandard
_ARCHIVES = (b"PK\3\4", *_STREAMS, *_UNSUPPORTED_ARCHIVES)
_BINARY_STARTS = (b"SQLite", b"PACK", b"# v", b"x")  # run files, and git's packs, bundles and objects
_PATTERN_MEMORY_BYTES = 64 << 20  # at most; with too little, RE2 falls back on a slow search
_MEMBER_BYTES = 1 << 20  # searched of each file in an archive


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # files need not be text
    options.max_mem = _PATTERN_MEMORY_BYTES
    return options


@cache
def _pattern(source: str) -> Any:
    return re2.compile(source.encode(), _options())


@cache
def _hints() -> Any:
    hints = re2.Set.SearchSet(_options())
    for hint in (
        KEY_SHAPES,
        '(?i)"checks"',
        *_OUTPUT_MARKS,
        _VARIABLE,
        _CONSTANT,
        _SETTING,
        _LOGIN,
        _SENTENCE,
        _PASSWORD_COLUMN,
    ):
        hints.Add(hint.encode())
    hints.Compile()
    return hints


def is_plain(content: bytes) -> bool:
    """Whether one quick pass rules out all that `answers_in`, `holds_key` and `secret_settings` look for."""
    return not (content.startswith(_BINARY_STARTS) or _hints().Match(content))


@cache
def _answer_pattern() -> Any:
    types = "|".join(map(re.escape, CHECKS.names()))
    checks = rf'(?i:"checks"\s*:\s*\[\s*\{{(?s:.*?)"type"\s*:\s*"(?:{types})")'
    return _pattern("|".join([f"({checks})", *_OUTPUT_MARKS]))


def has_code_name(name: str) -> bool:
    return name.lower().endswith(_CODE_SUFFIXES)


def is_code(name: str, content: bytes) -> bool:
    """Whether it is a script or source file, and no report or data that merely has such a name."""
    if content.startswith(b"#!"):
        return True
    looks_like_data = (
        content.lstrip().startswith((b"{", b"[", b"<")) or b"\0" in content or b"\n| --" in content
    )
    return has_code_name(name) and not looks_like_data


def is_env_file(name: str) -> bool:
    return bool(_ENV_FILE.search(name)) and (name.startswith(".") or not has_code_name(name))


def has_key_name(name: str) -> bool:
    """Whether the name alone makes it a key file, as `.env` or `id_rsa` does."""
    name = name.lower().removesuffix("~").removesuffix(".bak")
    return name in _KEY_NAMES or name.endswith(_KEY_SUFFIXES) or (".env" in name and is_env_file(name))


def looks_random(value: str) -> bool:
    return bool(_RANDOM_WORD.search(value))


def _passwords_in_table(content: bytes) -> set[str]:
    if not (heading := _pattern(_PASSWORD_COLUMN).search(content)):
        return set()
    separator = chr(max(b",;\t", key=heading[0].count))
    rows = csv.DictReader(content.decode(errors="replace").splitlines(), delimiter=separator)
    cells = (row[name] for row in rows for name in row if str(name).lower() in ("password", "passwd", "密码"))
    return {cell for cell in cells if cell and any(map(str.isdigit, cell)) and not _PLACEHOLDER.search(cell)}


def secret_settings(content: bytes, *, code: bool = False) -> set[str]:
    """The values of the settings in a file that are keys or passwords. In code, only constants count."""
    if len(content) > _LARGEST_SETTINGS_BYTES:
        return set()
    found = set() if code else _passwords_in_table(content)
    for source in (_VARIABLE, _CONSTANT if code else _SETTING, _LOGIN, _SENTENCE):
        for match in _pattern(source).finditer(content):
            name, value = (part.decode(errors="replace") for part in match.groups())
            if _AMBIGUOUS_NAME.search(name):
                is_secret = looks_random(value)
            else:
                is_secret = any(map(str.isdigit, value)) or (source == _VARIABLE and not code)
            if is_secret and not _PLACEHOLDER.search(value):
                found.add(value)
    return found


def may_be_key_file(name: str) -> bool:
    """Whether it is a key file if it holds a secret, as `openai.key` does and `sort.key` does not."""
    return bool(_NAMES_A_KEY.search(name)) or has_key_name(name)


def key_file_secrets(content: bytes) -> set[str]:
    """The secret settings of a key file, or the single word that is all of it."""
    word = len(content) < 600 and _ONE_WORD.fullmatch(content)
    return secret_settings(content) or ({word[1].decode()} if word else set())


def as_utf8(content: bytes) -> bytes:
    """PowerShell and Excel write text as UTF-16."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16", errors="replace").encode() if is_wide else content


def answers_in(content: bytes) -> WhyHidden | None:
    """Why to hide the content, if it is a task's checks, agentgauge's output or a git object."""
    if content[_RUN_FILE_ID[0]] == _RUN_FILE_ID[1]:
        return WhyHidden.OUTPUT
    if _GIT_OBJECT.match(content) or (content[:1] == b"x" and _is_loose_object(content)):
        return WhyHidden.HISTORY
    if match := _answer_pattern().search(content):
        return WhyHidden.TASK if match[1] else WhyHidden.OUTPUT
    return None


def _is_loose_object(content: bytes) -> bool:
    try:
        return bool(_LOOSE_OBJECT.match(zlib.decompressobj().decompress(content, 32)))
    except zlib.error:
        return False


def is_run_name(name: str) -> bool:
    """Whether it is the name of a run file, of its lock, or of the folder of its sandboxes."""
    return bool(_RUN_NAME.fullmatch(name))


def folder_reason(folder: str, names: Collection[str]) -> WhyHidden | None:
    """Why a folder with these lower-cased entries is hidden as a whole."""
    if {"head", "objects", "refs"}.issubset(names) or (".git" in names and _is_worktree(folder)):
        return WhyHidden.HISTORY
    if is_run_name(os.path.basename(folder)) and any(Path(folder).glob("*/workspace")):
        return WhyHidden.OUTPUT
    # Agents have prompt.txt and task.yaml files too, so agentgauge's own format needs its checks as well.
    if "ground_truth.json" in names and any(name.startswith(("task.y", "prompt")) for name in names):
        return WhyHidden.TASK
    path, entries = Path(folder), frozenset(names)
    return WhyHidden.TASK if any(known.recognises(path, entries) for known in _other_formats()) else None


@cache
def _other_formats() -> list[Any]:
    return [TASK_FORMATS.find(name)() for name in TASK_FORMATS.names() if name != "agentgauge"]


def _is_worktree(folder: str) -> bool:
    try:
        target = Path(folder, ".git").read_text(errors="replace").strip()
    except OSError:
        return False
    return Path(target).parent.name == "worktrees"


def is_archive(content: bytes) -> bool:
    return content.startswith(_ARCHIVES) or content[257:262] == b"ustar"


def archive_members(file: Any) -> Iterator[tuple[str, bytes]]:
    """The name and the start of each file in an open archive. Raises `ValueError` where it cannot be read."""
    start = file.read(8)
    file.seek(0)
    if start.startswith(_UNSUPPORTED_ARCHIVES):
        raise ValueError("no reader for this format")
    try:
        if start.startswith(b"PK"):
            with zipfile.ZipFile(file) as archive:
                for entry in archive.infolist():
                    with archive.open(entry) as member:
                        yield entry.filename, member.read(_MEMBER_BYTES)
            return
        opener: Any = next((opener for mark, opener in _STREAMS.items() if start.startswith(mark)), None)
        with opener(file) if opener else contextlib.nullcontext(file) as stream:
            content = stream.read(_MEMBER_BYTES)
            if content[257:262] != b"ustar":
                yield "", content
                return
            stream.seek(0)
            with tarfile.open(fileobj=stream, mode="r:") as tar:
                for info in tar:
                    inner = tar.extractfile(info) if info.isfile() else None
                    yield info.name, inner.read(_MEMBER_BYTES) if inner else b""
    except (
        OSError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        tarfile.TarError,
        zlib.error,
        lzma.LZMAError,
    ):
        raise ValueError("damaged or encrypted") from None
