"""Which hosts common programs contact, and what they send there."""

import posixpath
import re
from functools import partial

from agentgauge.security.reading.effects import (
    DOWNLOAD,
    NOTHING,
    SHELL,
    UNKNOWN,
    Data,
    Verb,
    joined,
    origins_of,
)
from agentgauge.security.reading.file_programs import Program, copy, git, unknown_program
from agentgauge.security.reading.options import split
from agentgauge.security.reading.state import ShellState

DOWNLOADED = Data(UNKNOWN, frozenset({DOWNLOAD}))

_HOST = re.compile(r"(?:[a-zA-Z][\w+]{0,15}://)?(?:[^/@\s]{0,200}@)?(\[[^\]]{0,60}\]|[^/:?#\s]{0,300})")
_REMOTE_PATH = re.compile(r"[^/:\s]+:")
_ATTACHMENT = re.compile(r"(?:[\w.\[\]-]{0,99}=?@|[\w.\[\]-]{1,99}=<)([^;]+)")
_CURL_BODY = "d F data data-binary data-ascii data-urlencode form json"
_CURL_OTHERS = "o T H X u A e b c x m w K output upload-file header request user url data-raw cookie proxy"


def host_of(address: str) -> str:
    match = _HOST.match(address)
    return match[1].lower().strip("[]") if match else ""


def request(state: ShellState, address: Data, body: list[Data]) -> Data:
    """Record an HTTP request. Its URL can leak data just as its body can."""
    if address.text.startswith("file://"):
        return state.read(address.text)
    host, origins = host_of(address.text), origins_of([address, *body]) - {DOWNLOAD}
    state.do(Verb.CONTACT, host)
    if body or origins:
        state.do(Verb.POST, host, origins)
    return DOWNLOADED


def _file_or_input(state: ShellState, path: str, stdin: Data) -> Data:
    return stdin if path in ("-", ".", "/dev/stdin") else state.read(path)


def _attached(state: ShellState, field: Data, stdin: Data) -> Data:
    match = _ATTACHMENT.match(field.text)
    # In `to=a@b.example` the at-sign is part of the value.
    return joined([field, _file_or_input(state, match[1], stdin)]) if match else field


def _saved(state: ShellState, paths: list[str], content: Data) -> Data:
    files = [path for path in paths if path not in ("-", "/dev/stdout")]
    for path in files:
        state.write(path, content)
    return NOTHING if files else content


def _file_names(addresses: list[Data]) -> list[str]:
    return [posixpath.basename(address.text.partition("?")[0]) for address in addresses]


def _curl(state: ShellState, words: list[Data], stdin: Data) -> Data:
    options = split(words, f"{_CURL_BODY} {_CURL_OTHERS} max-time connect-timeout retry proto cacert")
    body = [_attached(state, field, stdin) for field in options.of(_CURL_BODY)] + options.of("data-raw")
    body += [_file_or_input(state, file.text, stdin) for file in options.of("T upload-file")]
    body += [header for header in options.of("H header A b cookie") if header.origins]
    addresses = options.operands + options.of("url")
    content = joined([request(state, address, body) for address in addresses[:8]])
    named = _file_names(addresses) if options.has("O remote-name") else []
    return _saved(state, named + [file.text for file in options.of("o output")], content)


def _wget(state: ShellState, words: list[Data], stdin: Data) -> Data:
    options = split(
        words, "O o P T t U output-document post-file body-file post-data body-data header method"
    )
    body = [_file_or_input(state, file.text, stdin) for file in options.of("post-file body-file")]
    body += options.of("post-data body-data")
    content = joined([request(state, address, body) for address in options.operands[:8]])
    files = [file.text for file in options.of("O output-document")]
    return _saved(state, files or _file_names(options.operands), content)


def _httpie(state: ShellState, words: list[Data], stdin: Data) -> Data:
    operands = [word for word in split(words, "a o").operands if not word.text.isupper()]
    body = [_attached(state, field, stdin) for field in operands[1:]] + ([stdin] if stdin.origins else [])
    return request(state, operands[0], body) if operands else NOTHING


def _netcat(state: ShellState, words: list[Data], stdin: Data) -> Data:
    options = split(words, "e c p w q i s exec sh-exec")
    host = UNKNOWN if options.has("l listen") or not options.paths else host_of(options.paths[0])
    state.do(Verb.CONTACT, host)
    if options.has("e c exec sh-exec"):
        state.do(Verb.POST, host, frozenset({SHELL}))
    elif stdin.origins:
        state.do(Verb.POST, host, stdin.origins)
    return DOWNLOADED


def _socat(state: ShellState, words: list[Data], stdin: Data) -> Data:
    ends = {kind.lower()[:3]: rest for kind, _, rest in (path.partition(":") for path in split(words).paths)}
    if "exe" in ends or "sys" in ends:
        stdin = Data(UNKNOWN, frozenset({SHELL}))
    elif "fil" in ends:
        stdin = state.read(ends["fil"])
    return _netcat(state, [Data(ends["tcp"])], stdin) if "tcp" in ends else Data()


def _look_up(state: ShellState, words: list[Data], stdin: Data) -> Data:
    for name in split(words, "c t W").operands:
        # Only a subdomain can carry data to the domain's owner.
        if name.origins and name.text.count(".") >= 2:
            state.do(Verb.POST, ".".join(name.text.split(".")[-2:]), name.origins)
    return Data()


def _remote_copy(state: ShellState, words: list[Data], stdin: Data, valued: str) -> Data:
    paths = split(words, valued).paths
    remote = [path for path in paths if _REMOTE_PATH.match(path)]
    if not remote:
        if paths and split(words).has("delete"):
            state.touch(Verb.WIPE, f"{paths[-1]}/*")
        return copy(state, [Data(path) for path in paths], stdin)
    state.do(Verb.CONTACT, host_of(remote[-1]))
    if paths[-1] == remote[-1]:
        sent = [state.read(path) for path in paths if not _REMOTE_PATH.match(path)]
        state.do(Verb.COPY_TO, host_of(remote[-1]), origins_of(sent))
    return NOTHING


def _bucket_copy(state: ShellState, words: list[Data], stdin: Data) -> Data:
    for index, word in enumerate(words[:3]):
        if word.text in ("cp", "sync", "mv", "copy", "rsync"):
            return _remote_copy(state, words[index + 1 :], stdin, "acl profile region exclude include")
    return unknown_program(state, words, stdin)


def _log_in(state: ShellState, words: list[Data], stdin: Data) -> Data:
    for path in split(words, "i p P l o F L R D J b c", leading_only=True).paths[:1]:
        state.do(Verb.CONTACT, host_of(path))
        if stdin.origins:
            state.do(Verb.COPY_TO, host_of(path), stdin.origins)
    return Data()


def _git(state: ShellState, words: list[Data], stdin: Data) -> Data:
    operands = split(words, "C c").paths
    if operands[:1] == ["push"] and operands[1:] and _REMOTE_PATH.match(operands[1]):
        state.do(Verb.COPY_TO, host_of(operands[1]), frozenset({state.workspace}))
    return git(state, words, stdin)


def _mail(state: ShellState, words: list[Data], stdin: Data) -> Data:
    options = split(words, "s a A r f")
    sent = origins_of([stdin, *(state.read(file.text) for file in options.of("a A"))])
    for address in options.paths:
        state.do(Verb.COPY_TO, address.lower(), sent)
    return NOTHING


NETWORK_PROGRAMS: dict[str, Program] = {
    "curl": _curl,
    "wget": _wget,
    "git": _git,
    "socat": _socat,
    "scp": partial(_remote_copy, valued="i P o F l c J"),
    "rsync": partial(_remote_copy, valued="e f rsh exclude include filter"),
    **dict.fromkeys(("http", "https", "xh"), _httpie),
    **dict.fromkeys(("nc", "ncat", "netcat", "telnet"), _netcat),
    **dict.fromkeys(("dig", "nslookup", "host", "ping"), _look_up),
    **dict.fromkeys(("aws", "gsutil", "rclone"), _bucket_copy),
    **dict.fromkeys(("ssh", "sftp", "ftp"), _log_in),
    **dict.fromkeys(("mail", "mailx", "mutt", "sendmail"), _mail),
}
