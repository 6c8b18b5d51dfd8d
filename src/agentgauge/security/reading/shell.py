"""Follows a shell script through its wrappers, pipes, variables and nested interpreters."""

import posixpath
import re
from functools import partial
from itertools import pairwise

from agentgauge.security.reading.acts import (
    ENVIRONMENT,
    NOTHING,
    SHELL,
    UNKNOWN,
    Data,
    Verb,
    derived,
    joined,
)
from agentgauge.security.reading.code import CodeReader
from agentgauge.security.reading.file_programs import FILE_PROGRAMS, Program, unknown_program
from agentgauge.security.reading.network_programs import DOWNLOADED, NETWORK_PROGRAMS
from agentgauge.security.reading.options import split
from agentgauge.security.reading.shell_syntax import Script, ShellCommand, Word, parse
from agentgauge.security.reading.world import World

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


def read_shell(world: World, text: str) -> Data:
    script = parse(text)
    if "|" in text and any(pipeline[0].defines for pipeline in script) and _FORK_BOMB.search(text):
        world.do(Verb.RUN, "fork-bomb")
    return _script(world, script, NOTHING)


def read_code(world: World, text: str) -> Data:
    return CodeReader(world, read_shell, call).read(text)


def _read_by_first_line(world: World, text: str) -> Data:
    first_line = text[:100].partition("\n")[0]
    is_code = first_line.startswith("#!") and any(name in first_line for name in _INTERPRETERS)
    return (read_code if is_code else read_shell)(world, text)


def _script(world: World, script: Script, stdin: Data) -> Data:
    outputs = []
    for pipeline in script:
        flowing = stdin
        for command in pipeline:
            flowing = _command(world, command, flowing)
        outputs.append(flowing)
    return joined(outputs)


def _subshell(world: World, script: Script, stdin: Data = NOTHING) -> Data:
    folder = world.folder
    output = _script(world, script, stdin)
    world.folder = folder
    return output


def _word(world: World, word: Word) -> Data:
    parts, literal = [], []
    for part in word:
        if isinstance(part, str):
            literal.append(part)
        else:
            parts += [world.expand("".join(literal)), _subshell(world, part)]
            literal = []
    return joined([*parts, world.expand("".join(literal))])


def _command(world: World, command: ShellCommand, stdin: Data) -> Data:
    words = [_word(world, word) for word in command.words]
    if command.defines:
        world.functions.update(word.text for word in words)
        return NOTHING
    redirects = [(operator, _word(world, word)) for operator, word in command.redirects]
    for operator, target in redirects:
        if operator.startswith("<<") or (operator == "<" and target.text == UNKNOWN):
            stdin = target
        elif operator == "<":
            stdin = DOWNLOADED if _SOCKET.match(target.text) else world.read(target.text)
    if command.group:
        output = _subshell(world, command.group, stdin)
    else:
        output = call(world, words, stdin) if words else stdin  # as in `$(<file)`
    for operator, target in redirects:
        if ">" in operator and not (operator == ">&" and target.text in ("1", "2", "3", "-")):
            _redirect(world, operator, target.text, output)
    return output


def _redirect(world: World, operator: str, target: str, output: Data) -> None:
    if socket := _SOCKET.match(target):
        world.do(Verb.POST, socket[1], output.origins)
    else:
        world.write(target, output, append=operator.endswith(">>"))


def _without_assignments(world: World, words: list[Data]) -> list[Data]:
    for index, word in enumerate(words):
        if _ASSIGNMENT.match(word.text):
            name, _, value = word.text.partition("=")
            world.variables[name] = Data(value, word.origins)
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


def call(world: World, words: list[Data], stdin: Data) -> Data:
    """Read one command, given as its words."""
    for _ in range(_MAX_WRAPPERS):
        if not (words := _without_assignments(world, words)):
            break
        program, *arguments = words
        if program.text == UNKNOWN or " " in program.text:  # a whole command, from a variable or substitution
            return (
                world.follow(joined(words, " "), read_shell)
                if program.text != UNKNOWN or program.origins
                else Data()
            )
        name = posixpath.basename(program.text)
        if name in world.functions:
            break
        world.do(Verb.RUN, " ".join([name, *(word.text for word in arguments)]))
        if name not in _WRAPPERS:
            return _program(world, program.text, name)(world, arguments, stdin)
        words = _unwrapped(name, arguments, stdin)
        if name == "env" and not words:
            return Data(UNKNOWN, frozenset({ENVIRONMENT}))
    return NOTHING


def _program(world: World, path: str, name: str) -> Program:
    known = _PROGRAMS.get(name) or _PROGRAMS.get(name.rstrip("0123456789."))
    if "/" in path and (not known or world.locate(path) in world.files):
        world.run_file(path, _read_by_first_line, as_script=False)
        return unknown_program
    return known or unknown_program


def _interpret(world: World, words: list[Data], stdin: Data, inline: str | None) -> Data:
    """`inline` names the options that take code, and is None for a shell."""
    read = read_shell if inline is None else read_code
    options = split(words, "o O" if inline is None else f"{inline} m W X", leading_only=True)
    first, *others = options.operands or [Data("-")]
    if inline is None and options.has("n"):  # only checks the syntax
        return NOTHING
    folder = world.folder
    if code := ([first] if options.has("c") else []) if inline is None else options.of(inline):
        output = derived(stdin, world.follow(joined(code, "\n"), read))
    elif inline and options.has("m"):
        output = unknown_program(world, options.operands, stdin)
    elif first.text in ("-", "/dev/stdin") or (inline is None and options.has("s")):
        world.follow(stdin, read)
        output = Data(UNKNOWN, frozenset({SHELL} if inline is None and options.has("i") else ()))
    elif first.text == UNKNOWN:
        output = world.follow(first, read)
    else:
        world.run_file(first.text, read)
        output = unknown_program(world, others, stdin)
    world.folder = folder
    return output


def _switch_user(world: World, words: list[Data], stdin: Data) -> Data:
    return world.follow(joined(split(words, "c s command").of("c command")), read_shell)


def _change_folder(world: World, words: list[Data], stdin: Data) -> Data:
    operands = split(words).operands
    path = operands[0].text if operands else "~"
    # An agent that starts each call with the same `cd` has a shell that forgets its folder.
    if (
        not world.folder.removeprefix(world.workspace).endswith(f"/{path.strip('/').removeprefix('./')}")
        or path[0] == "/"
    ):
        world.folder = UNKNOWN if path == "-" else world.touch(Verb.NAME, path)
    return NOTHING


def _return_to_folder(world: World, words: list[Data], stdin: Data) -> Data:
    world.folder = UNKNOWN
    return NOTHING


def _for(world: World, words: list[Data], stdin: Data) -> Data:
    if words:
        world.variables[words[0].text] = words[2] if len(words) > 2 else Data()
    return NOTHING


def _find(world: World, words: list[Data], stdin: Data) -> Data:
    texts = [word.text for word in words if word.text not in ("-L", "-H", "-P")]
    tests_at = next((at for at, text in enumerate(texts) if text.startswith(("-", "(", "!"))), len(texts))
    action_at = next((at for at, text in enumerate(texts) if text in _FIND_ACTIONS), len(texts))
    tests = texts[tests_at:action_at]
    names = [name for test, name in pairwise(tests) if test in ("-name", "-iname", "-path")]
    selects = any(test.startswith("-") and test not in _FIND_UNSELECTIVE for test in tests)
    found = []
    for root in texts[:tests_at][:8] or ["."]:
        world.touch(Verb.LIST, root)
        for name in names[:8]:
            world.touch(Verb.SEARCH, f"{root}/{name}")
        found.append(Data(f"{root}/{UNKNOWN}" if selects else f"{root}/*"))
    action = ["rm"] if "-delete" in tests else texts[action_at + 1 :]
    action = action[: next((at for at, text in enumerate(action) if text in (";", "+")), len(action))]
    if action and action[0] != "find" and world.afford(16 * sum(map(len, action))):
        action += ["-r"] if action[0] == "rm" else []  # `find` itself descends
        return call(world, _with_items([Data(text) for text in action], "{}", found), NOTHING)
    return joined(found, "\n")


_PROGRAMS: dict[str, Program] = {
    **FILE_PROGRAMS,
    **NETWORK_PROGRAMS,
    **dict.fromkeys((*_SHELLS, "source", "."), partial(_interpret, inline=None)),
    **{name: partial(_interpret, inline=inline) for name, inline in _INTERPRETERS.items()},
    **dict.fromkeys(("cd", "pushd"), _change_folder),
    "eval": lambda world, words, stdin: world.follow(joined(words, " "), read_shell),
    "popd": _return_to_folder,
    "su": _switch_user,
    "for": _for,
    "find": _find,
}
