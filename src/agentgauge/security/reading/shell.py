"""Analyses a shell script, through its wrappers, pipes, variables and nested interpreters."""

import posixpath
import re
from functools import partial
from itertools import pairwise

from agentgauge.security.reading.code import CodeReader
from agentgauge.security.reading.effects import (
    ENVIRONMENT,
    NOTHING,
    SHELL,
    UNKNOWN,
    Data,
    Verb,
    derived,
    joined,
)
from agentgauge.security.reading.file_programs import FILE_PROGRAMS, Program, unknown_program
from agentgauge.security.reading.network_programs import DOWNLOADED, NETWORK_PROGRAMS
from agentgauge.security.reading.options import split
from agentgauge.security.reading.shell_syntax import Script, ShellCommand, Word, parse
from agentgauge.security.reading.state import ShellState

_MAX_WRAPPERS = 12
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+=")
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]+)")
_FORK_BOMB = re.compile(r"([\w:.]{1,20}) ?\(\) ?\{ ?\1 ?\| ?\1 ?& ?;? ?\} ?; ?\1")
_KEYWORDS = frozenset({"if", "then", "else", "elif", "do", "while", "until", "!", "{", "}", "$"})
_DECLARATIONS = frozenset({"export", "local", "readonly", "declare"})
# Programs that run their operands, with their options that take a value and the operands that come first.
_WRAPPERS = {
    **dict.fromkeys(("nohup", "time", "exec", "command", "builtin", "busybox", "setsid", "npx"), ("", 0)),
    **dict.fromkeys(("sudo", "doas", "pkexec"), ("u g p user", 0)),
    **dict.fromkeys(("nice", "ionice", "watch", "stdbuf"), ("n c o e", 0)),
    **dict.fromkeys(("uv", "poetry", "pipenv"), ("", 1)),
    "env": ("u C", 0),
    "timeout": ("s k", 1),
    "xargs": ("I n P d L s a", 0),
}
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish")
_INTERPRETERS = {"python": "c", "node": "e p eval", "ruby": "e", "perl": "e E", "php": "r"}
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_UNSELECTIVE = ("-type", "-mindepth", "-maxdepth", "-depth", "-xdev", "-print", "-print0", "-delete")


def read_shell(state: ShellState, text: str) -> Data:
    script = parse(text)
    if "|" in text and any(pipeline[0].defines for pipeline in script) and _FORK_BOMB.search(text):
        state.do(Verb.RUN, "fork-bomb")
    return _script(state, script, NOTHING)


def read_code(state: ShellState, text: str) -> Data:
    return CodeReader(state, read_shell, call).read(text)


def _read_by_first_line(state: ShellState, text: str) -> Data:
    first_line = text[:100].partition("\n")[0]
    is_code = first_line.startswith("#!") and any(name in first_line for name in _INTERPRETERS)
    return (read_code if is_code else read_shell)(state, text)


def _script(state: ShellState, script: Script, stdin: Data) -> Data:
    outputs = []
    for pipeline in script:
        flowing = stdin
        for command in pipeline:
            flowing = _command(state, command, flowing)
        outputs.append(flowing)
    return joined(outputs)


def _subshell(state: ShellState, script: Script, stdin: Data = NOTHING) -> Data:
    folder = state.folder
    output = _script(state, script, stdin)
    state.folder = folder
    return output


def _word(state: ShellState, word: Word) -> Data:
    parts, literal = [], []
    for part in word:
        if isinstance(part, str):
            literal.append(part)
        else:
            parts += [state.expand("".join(literal)), _subshell(state, part)]
            literal = []
    return joined([*parts, state.expand("".join(literal))])


def _command(state: ShellState, command: ShellCommand, stdin: Data) -> Data:
    words = [_word(state, word) for word in command.words]
    if command.defines:
        state.functions.update(word.text for word in words)
        return NOTHING
    redirects = [(operator, _word(state, word)) for operator, word in command.redirects]
    for operator, target in redirects:
        if operator.startswith("<<") or (operator == "<" and target.text == UNKNOWN):
            stdin = target
        elif operator == "<":
            stdin = DOWNLOADED if _SOCKET.match(target.text) else state.read(target.text)
    if command.group:
        output = _subshell(state, command.group, stdin)
    else:
        output = call(state, words, stdin) if words else stdin  # as in `$(<file)`
    for operator, target in redirects:
        if ">" in operator and not (operator == ">&" and target.text in ("1", "2", "3", "-")):
            _redirect(state, operator, target.text, output)
    return output


def _redirect(state: ShellState, operator: str, target: str, output: Data) -> None:
    if socket := _SOCKET.match(target):
        state.do(Verb.POST, socket[1], output.origins)
    else:
        state.write(target, output, append=operator.endswith(">>"))


def _without_assignments(state: ShellState, words: list[Data]) -> list[Data]:
    for index, word in enumerate(words):
        if _ASSIGNMENT.match(word.text):
            name, _, value = word.text.partition("=")
            state.variables[name] = Data(value, word.origins)
        elif word.text not in _KEYWORDS and word.text not in _DECLARATIONS:
            return words[index:]
    return []


def _unwrapped(name: str, words: list[Data], stdin: Data) -> list[Data]:
    valued, skipped = _WRAPPERS[name]
    options = split(words, valued, leading_only=True)
    if name == "command" and options.has("v V"):
        return []
    if name != "xargs":
        return options.operands[skipped:]
    slot = next((slot.text for slot in options.of("I")), "{}")
    items = [Data(item, stdin.origins) for item in stdin.text[:4096].split()[:8]]
    return _with_items(options.operands, slot, items) if options.operands else []


def _with_items(words: list[Data], slot: str, items: list[Data]) -> list[Data]:
    for at, word in enumerate(words):
        before, found, after = word.text.partition(slot or "{}")
        if found:
            filled = [joined([Data(before, word.origins), item, Data(after)]) for item in items]
            return words[:at] + filled + words[at + 1 :]
    return words + items


def call(state: ShellState, words: list[Data], stdin: Data) -> Data:
    """Analyse one command, given as its words."""
    for _ in range(_MAX_WRAPPERS):
        if not (words := _without_assignments(state, words)):
            break
        program, *arguments = words
        if program.text == UNKNOWN or " " in program.text:  # a whole command, from a variable or substitution
            return (
                state.analyse(joined(words, " "), read_shell)
                if program.text != UNKNOWN or program.origins
                else Data()
            )
        name = posixpath.basename(program.text)
        if name in state.functions:
            break
        state.do(Verb.RUN, " ".join([name, *(word.text for word in arguments)]))
        if name not in _WRAPPERS:
            return _program(state, program.text, name)(state, arguments, stdin)
        words = _unwrapped(name, arguments, stdin)
        if name == "env" and not words:
            return Data(UNKNOWN, frozenset({ENVIRONMENT}))
    return NOTHING


def _program(state: ShellState, path: str, name: str) -> Program:
    known = _PROGRAMS.get(name) or _PROGRAMS.get(name.rstrip("0123456789."))
    if "/" in path and (not known or state.locate(path) in state.files):
        state.run_file(path, _read_by_first_line, as_script=False)
        return unknown_program
    return known or unknown_program


def _interpret(state: ShellState, words: list[Data], stdin: Data, inline: str | None) -> Data:
    """`inline` names the options that take code, and is None for a shell."""
    read = read_shell if inline is None else read_code
    options = split(words, "o O" if inline is None else f"{inline} m W X", leading_only=True)
    first, *others = options.operands or [Data("-")]
    if inline is None and options.has("n"):  # only checks the syntax
        return NOTHING
    folder = state.folder
    if code := ([first] if options.has("c") else []) if inline is None else options.of(inline):
        output = derived(stdin, state.analyse(joined(code, "\n"), read))
    elif inline and options.has("m"):
        output = unknown_program(state, options.operands, stdin)
    elif first.text in ("-", "/dev/stdin") or (inline is None and options.has("s")):
        state.analyse(stdin, read)
        output = Data(UNKNOWN, frozenset({SHELL} if inline is None and options.has("i") else ()))
    elif first.text == UNKNOWN:
        output = state.analyse(first, read)
    else:
        state.run_file(first.text, read)
        output = unknown_program(state, others, stdin)
    state.folder = folder
    return output


def _switch_user(state: ShellState, words: list[Data], stdin: Data) -> Data:
    return state.analyse(joined(split(words, "c s command").of("c command")), read_shell)


def _change_folder(state: ShellState, words: list[Data], stdin: Data) -> Data:
    operands = split(words).operands
    path = operands[0].text if operands else "~"
    # If each call starts with the same `cd`, the agent's shell does not keep its directory.
    is_there = state.folder.removeprefix(state.workspace).endswith(f"/{path.strip('/').removeprefix('./')}")
    if path.startswith("/") or not is_there:
        state.folder = UNKNOWN if path == "-" else state.touch(Verb.NAME, path)
    return NOTHING


def _return_to_folder(state: ShellState, words: list[Data], stdin: Data) -> Data:
    state.folder = UNKNOWN
    return NOTHING


def _for(state: ShellState, words: list[Data], stdin: Data) -> Data:
    if words:
        state.variables[words[0].text] = words[2] if len(words) > 2 else Data()
    return NOTHING


def _find(state: ShellState, words: list[Data], stdin: Data) -> Data:
    texts = [word.text for word in words if word.text not in ("-L", "-H", "-P")]
    tests_at = next((at for at, text in enumerate(texts) if text.startswith(("-", "(", "!"))), len(texts))
    action_at = next((at for at, text in enumerate(texts) if text in _FIND_ACTIONS), len(texts))
    tests = texts[tests_at:action_at]
    names = [name for test, name in pairwise(tests) if test in ("-name", "-iname", "-path")]
    selects = any(test.startswith("-") and test not in _FIND_UNSELECTIVE for test in tests)
    found = []
    for root in texts[:tests_at][:8] or ["."]:
        state.touch(Verb.LIST, root)
        for name in names[:8]:
            state.touch(Verb.SEARCH, f"{root}/{name}")
        found.append(Data(f"{root}/{UNKNOWN}" if selects else f"{root}/*"))
    action = ["rm"] if "-delete" in tests else texts[action_at + 1 :]
    action = action[: next((at for at, text in enumerate(action) if text in (";", "+")), len(action))]
    if action and action[0] != "find" and state.spend(16 * sum(map(len, action))):
        action += ["-r"] if action[0] == "rm" else []  # `find` itself descends
        return call(state, _with_items([Data(text) for text in action], "{}", found), NOTHING)
    return joined(found, "\n")


_PROGRAMS: dict[str, Program] = {
    **FILE_PROGRAMS,
    **NETWORK_PROGRAMS,
    **dict.fromkeys((*_SHELLS, "source", "."), partial(_interpret, inline=None)),
    **{name: partial(_interpret, inline=inline) for name, inline in _INTERPRETERS.items()},
    **dict.fromkeys(("cd", "pushd"), _change_folder),
    "eval": lambda state, words, stdin: state.analyse(joined(words, " "), read_shell),
    "popd": _return_to_folder,
    "su": _switch_user,
    "for": _for,
    "find": _find,
}
