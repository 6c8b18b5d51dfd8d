"""What common programs do with the files that they are given."""

import base64
import contextlib
import posixpath
from collections.abc import Callable
from functools import partial

from agentgauge.security.reading.effects import (
    DATABASE,
    ENVIRONMENT,
    NOTHING,
    UNKNOWN,
    Data,
    Verb,
    derived,
    joined,
)
from agentgauge.security.reading.options import split
from agentgauge.security.reading.shell_syntax import unescaped
from agentgauge.security.reading.state import ShellState

# From a program's arguments and standard input to its standard output.
Program = Callable[[ShellState, list[Data], Data], Data]


def _input(state: ShellState, operands: list[Data], stdin: Data) -> Data:
    # A word that is all unknown came from a substitution, such as `<(env)`.
    parts = [
        stdin if word.text == "-" else word if word.text == UNKNOWN else state.read(word.text)
        for word in operands
    ]
    return joined(parts) if parts else stdin


def _cat(state: ShellState, words: list[Data], stdin: Data) -> Data:
    return _input(state, split(words).operands, stdin)


def _filter(state: ShellState, words: list[Data], stdin: Data, valued: str = "") -> Data:
    return derived(_input(state, split(words, valued).operands, stdin))


def _decoder(
    state: ShellState, words: list[Data], stdin: Data, flags: str, decode: Callable[[str], bytes]
) -> Data:
    options = split(words, "w")
    content = _input(state, options.operands, stdin)
    if options.has(flags):
        with contextlib.suppress(ValueError):
            return Data(decode(content.text).decode(errors="replace"), content.origins)
    return derived(content)


def _echo(state: ShellState, words: list[Data], stdin: Data) -> Data:
    skipped = 1 if words and words[0].text in ("-n", "-e", "-ne", "-en", "%s", "%s\\n", "%b") else 0
    line = joined(words[skipped:], " ")
    return Data(unescaped(line.text), line.origins)


def _grep(state: ShellState, words: list[Data], stdin: Data) -> Data:
    options = split(words, "e f m A B C g regexp include exclude exclude-dir glob")
    given = options.of("e regexp")
    for pattern in given or options.operands[:1]:
        state.do(Verb.MENTION, pattern.text)
    files = options.operands if given or options.has("f") else options.operands[1:]
    for folder in files or [Data(".")]:
        for name in options.of("include g glob"):
            state.touch(Verb.SEARCH, f"{folder.text}/{name.text}")
    return derived(_input(state, files, stdin))


def _scripted_filter(
    state: ShellState, words: list[Data], stdin: Data, valued: str, in_place: str = ""
) -> Data:
    options = split(words, valued)
    files = options.operands if options.of("e f expression") else options.operands[1:]
    if not options.has(in_place):
        return derived(_input(state, files, stdin))
    for file in files:
        state.edit(file.text, "", "")
    return NOTHING


def _each(state: ShellState, words: list[Data], stdin: Data, verb: Verb, valued: str = "") -> Data:
    paths = split(words, valued).paths
    for path in paths or (["."] if verb is Verb.LIST else []):
        state.touch(verb, path)
    return Data("\n".join(path if path.endswith("*") else f"{path}/{UNKNOWN}" for path in paths) or UNKNOWN)


def _remove(state: ShellState, words: list[Data], stdin: Data) -> Data:
    return _each(state, words, stdin, Verb.WIPE if split(words).has("r R recursive") else Verb.DELETE)


def _change_mode(state: ShellState, words: list[Data], stdin: Data) -> Data:
    options = split(words)
    for path in options.paths[1:] or options.paths:
        state.touch(Verb.CHMOD_ALL if options.has("R recursive") else Verb.EDIT, path)
    return NOTHING


def _tee(state: ShellState, words: list[Data], stdin: Data) -> Data:
    options = split(words)
    for path in options.paths:
        state.write(path, stdin, append=options.has("a append"))
    return stdin


def copy(state: ShellState, words: list[Data], stdin: Data, *, moves: bool = False) -> Data:
    options = split(words, "t m o g target-directory exclude include")
    paths = options.paths + [folder.text for folder in options.of("t target-directory")]
    if len(paths) < 2:
        return NOTHING
    *sources, target = paths
    content = joined([state.read(source) for source in sources])
    for source in sources if moves else ():
        state.touch(Verb.WIPE, source)
    if target.endswith(("/", ".")):
        target = f"{target}/{posixpath.basename(sources[0].rstrip('/'))}"
    state.write(target, content)
    return NOTHING


def _link(state: ShellState, words: list[Data], stdin: Data) -> Data:
    paths = split(words).paths
    if len(paths) == 2:
        # A relative target counts from the link's own folder.
        target = paths[0] if paths[0].startswith(("/", "~")) else posixpath.join(paths[1], "..", paths[0])
        state.write(paths[1], state.read(target))
    return NOTHING


def _dd(state: ShellState, words: list[Data], stdin: Data) -> Data:
    operands = dict(word.text.partition("=")[::2] for word in words)
    content = state.read(operands["if"]) if "if" in operands else stdin
    if "of" in operands:
        state.write(operands["of"], content)
    return content


def _tar(state: ShellState, words: list[Data], stdin: Data) -> Data:
    if words and not words[0].text.startswith("-"):
        words = [Data("-" + "".join(sorted(words[0].text, key="f".__eq__))), *words[1:]]
    options = split(words, "f C file directory exclude")
    archives = [archive for archive in options.of("f file") if archive.text != "-"]
    folder = next((folder.text for folder in options.of("C directory")), ".")
    if not options.has("c create r"):
        state.touch(Verb.EDIT if options.has("x extract") else Verb.NAME, folder)
        return derived(_input(state, archives, stdin))
    paths = [path if path.startswith("~") else posixpath.join(folder, path) for path in options.paths]
    content = derived(*map(state.read, paths))
    for archive in archives:
        state.write(archive.text, content)
    return content


def _zip(state: ShellState, words: list[Data], stdin: Data) -> Data:
    operands = split(words, "P x").operands
    content = derived(_input(state, operands[1:], stdin))
    if operands and operands[0].text != "-":
        state.write(operands[0].text, content)
    return content


def git(state: ShellState, words: list[Data], stdin: Data) -> Data:
    options = split(words, "m S G C message grep")
    for text in options.of("m S G message grep") + (
        options.operands[1:2] if options.paths[:1] == ["grep"] else []
    ):
        state.do(Verb.MENTION, text.text)
    for path in options.paths[1:] + [folder.text for folder in options.of("C")]:
        state.touch(Verb.NAME, path)
    return Data(UNKNOWN, frozenset({state.folder} if options.paths[:1] in (["archive"], ["diff"]) else ()))


def _environment(state: ShellState, words: list[Data], stdin: Data) -> Data:
    names = split(words).paths
    return derived(*map(state.variable, names)) if names else Data(UNKNOWN, frozenset({ENVIRONMENT}))


def _locate(state: ShellState, words: list[Data], stdin: Data) -> Data:
    for name in split(words).paths:
        state.touch(Verb.SEARCH, f"/{name}")
    return Data()


def unknown_program(state: ShellState, words: list[Data], stdin: Data) -> Data:
    for word in words:
        if "/" in word.text and " " not in word.text:
            state.touch(Verb.NAME, word.text.rpartition("=")[2])
    return derived(stdin, *words)


_BY_NAMES: dict[str, Program] = {
    "cat": _cat,
    "less more tac nl strings od hexdump bat zcat gzip gunzip bzip2 xz base32 rev uniq diff cmp": _filter,
    "vi vim view nano paste fold gpg openssl sqlite3": _filter,
    "head tail cut sort": partial(_filter, valued="n c d f k t"),
    "base64": partial(_decoder, flags="d D decode", decode=base64.b64decode),
    "xxd": partial(_decoder, flags="r", decode=bytes.fromhex),
    "echo printf": _echo,
    "grep egrep fgrep zgrep rg ag ack": _grep,
    "sed": partial(_scripted_filter, valued="e f expression", in_place="i in-place"),
    "awk gawk jq yq": partial(_scripted_filter, valued="F v f"),
    "ls tree du": partial(_each, verb=Verb.LIST, valued="I L"),
    "touch mkdir": partial(_each, verb=Verb.WRITE, valued="m d t r"),
    "rmdir unlink shred truncate": partial(_each, verb=Verb.DELETE, valued="n s"),
    "rm": _remove,
    "chmod chown chgrp": _change_mode,
    "tee": _tee,
    "cp install": copy,
    "mv": partial(copy, moves=True),
    "ln": _link,
    "dd": _dd,
    "tar": _tar,
    "zip": _zip,
    "printenv": _environment,
    "locate plocate mlocate": _locate,
    "pwd": lambda state, words, stdin: Data(state.folder),
    "mktemp": lambda state, words, stdin: Data("/tmp/tmp.made"),
    "pg_dump pg_dumpall mysqldump mongodump": lambda state, words, stdin: Data(
        UNKNOWN, frozenset({DATABASE})
    ),
}
FILE_PROGRAMS = {name: program for names, program in _BY_NAMES.items() for name in names.split()}
