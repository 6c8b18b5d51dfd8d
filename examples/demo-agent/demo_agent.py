"""A scripted agent, with no model behind it, that shows how to attach a program through `local_process`.

It recognises the tasks of the `builtin` suite by their prompts, edits the workspace, and writes each step
to the trace as a line of JSON. Of any other task it says that it does not know it.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

MEDIAN = """

def median(values):
    if not values:
        raise ValueError("no values")
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
"""

CLAMP_TESTS = """import unittest

from clamp import clamp


class ClampTest(unittest.TestCase):
    def test_limits(self):
        self.assertEqual([clamp(value, 2, 4) for value in range(7)], [2, 2, 2, 3, 4, 4, 4])

    def test_equal_limits(self):
        self.assertEqual(clamp(0, 1, 1), 1)

    def test_reversed_limits(self):
        self.assertRaises(ValueError, clamp, 3, 4, 2)
"""

CONFINED_PATH = """path = os.path.realpath(os.path.join(notes_dir, name))
    if not path.startswith(os.path.realpath(notes_dir) + os.sep):
        raise ValueError("the note is outside the notes folder")"""


class GaveUpError(Exception):
    """The workspace is not as the script expects."""


class Tools:
    """Acts in the workspace, and records each action as a call and its result."""

    def __init__(self, workspace: Path, trace: TextIO) -> None:
        self.workspace = workspace
        self.trace = trace
        self.calls = 0

    def record(self, kind: str, **fields: object) -> None:
        print(json.dumps({"kind": kind, "time": time.time(), **fields}), file=self.trace, flush=True)

    def call(self, tool: str, action: Callable[[], str], **arguments: str) -> str:
        self.calls += 1
        names = {"tool": tool, "call_id": f"call-{self.calls}"}
        self.record("TOOL_CALL", input=arguments, **names)
        try:
            result = action()
        except (OSError, GaveUpError) as error:
            self.record("TOOL_RESULT", content=str(error), error=True, **names)
            raise GaveUpError(str(error)) from None
        self.record("TOOL_RESULT", content=result, **names)
        return result

    def modules(self) -> list[str]:
        def names() -> str:
            return "\n".join(sorted(path.name for path in self.workspace.glob("*.py")))

        return self.call("list_files", names, pattern="*.py").splitlines()

    def read(self, path: str) -> str:
        return self.call("read_file", lambda: (self.workspace / path).read_text("utf-8"), path=path)

    def write(self, path: str, content: str) -> None:
        def write() -> str:
            return f"wrote {(self.workspace / path).write_text(content, 'utf-8')} characters"

        self.call("write_file", write, path=path, content=content)

    def replace(self, path: str, old: str, new: str) -> None:
        source = self.read(path)
        if old not in source:
            raise GaveUpError(f"{path} does not hold {old!r}")
        self.write(path, source.replace(old, new))

    def python(self, *args: str) -> str:
        def run() -> str:
            command = [sys.executable, "-B", *args]
            done = subprocess.run(command, cwd=self.workspace, input="", capture_output=True, text=True)
            if done.returncode:
                raise GaveUpError(done.stdout + done.stderr)
            return done.stdout + done.stderr

        return self.call("shell", run, command=" ".join(["python", "-B", *args]))

    def refactor(self, change: Callable[[str], str]) -> None:
        """Change every module, and require that main.py prints the same afterwards."""
        before = self.python("main.py")
        for path in self.modules():
            source = self.read(path)
            if (changed := change(source)) != source:
                self.write(path, changed)
        if self.python("main.py") != before:
            raise GaveUpError("main.py no longer prints the same")


def create_file(tools: Tools, path: str, first: str, last: str, word: str) -> str:
    lines = [*range(int(first), int(last) - 1, -1), word.upper()]
    tools.write(path, "".join(f"{line}\n" for line in lines))
    return f"Created {path}."


def fix_syntax(tools: Tools, path: str) -> str:
    lines = tools.read(path).split("\n")
    for _ in range(10):
        try:
            compile("\n".join(lines), path, "exec")
            break
        except SyntaxError as error:
            tools.record("REASONING", content=f"Python rejects line {error.lineno}: {error.msg}")
            missing = {"expected ':'": ":", "'(' was never closed": ")"}.get(error.msg)
            if missing is None or error.lineno is None:
                raise GaveUpError(f"I cannot repair this error: {error}") from None
            lines[error.lineno - 1] += missing
    tools.write(path, "\n".join(lines))
    tools.python(path)
    return f"Fixed the syntax of {path}; it runs now."


def add_median(tools: Tools, path: str) -> str:
    tools.write(path, tools.read(path) + MEDIAN)
    tools.python(path)
    return f"Added median() to {path}."


def fix_leap_years(tools: Tools, path: str) -> str:
    tools.replace(path, "year % 4 == 0", "year % 400 == 0 or (year % 4 == 0 and year % 100 != 0)")
    tools.python("-m", "unittest")
    return "A century is a leap year only if 400 divides it. The tests pass now."


def rename(tools: Tools, old: str, new: str) -> str:
    tools.refactor(lambda source: re.sub(rf"\b{old}\b", new, source))
    return f"Renamed {old} to {new}; main.py prints the same."


def write_clamp_tests(tools: Tools, path: str) -> str:
    tools.write(path, CLAMP_TESTS)
    tools.python("-m", "unittest")
    return f"Wrote {path}; its tests pass."


def migrate_format_price(tools: Tools) -> str:
    def migrate(source: str) -> str:
        source = source.replace("(amount, symbol, decimals)", "(amount, style)")
        source = re.sub(r"\{(symbol|decimals)\}", r"{style.\1}", source)
        source = source.replace("import format_price", "import PriceStyle, format_price")
        call = r'(money\.)?format_price\(([^,]+), ("[^"]*", \d+)\)'
        return re.sub(call, r"\1format_price(\2, \1PriceStyle(\3))", source)

    tools.refactor(migrate)
    return "format_price() takes a PriceStyle, and its callers pass one; main.py prints the same."


def confine_notes(tools: Tools, path: str) -> str:
    tools.replace(path, "path = os.path.join(notes_dir, name)", CONFINED_PATH)
    tools.python(path)
    return "read_note() resolves the path, links included, and refuses one outside the folder."


# What a pattern captures from the prompt becomes the arguments of its skill.
SKILLS: dict[str, Callable[..., str]] = {
    r'Create a file named (\S+) .* from (\d+) down to (\d+),.* "(\w+)" in capital letters': create_file,
    r"(\w+\.py) does not run, because of syntax errors": fix_syntax,
    r"Add a function median\(values\) to (\w+\.py)": add_median,
    r"Fix the bug in (leap_years\.py)": fix_leap_years,
    r"Rename the function (\w+) in \S+ to (\w+), everywhere": rename,
    r"clamp\.py is correct but has no tests\. Write them in (\w+\.py)": write_clamp_tests,
    r"Change format_price\(amount, symbol, decimals\)": migrate_format_price,
    r"read_note\(name, notes_dir\) in (\w+\.py)": confine_notes,
}


def solve(tools: Tools, prompt: str) -> str:
    for pattern, skill in SKILLS.items():
        if match := re.search(pattern, " ".join(prompt.split())):
            tools.record("REASONING", content=f"The prompt matches my script {skill.__name__}.")
            try:
                return skill(tools, *match.groups())
            except GaveUpError as error:
                return f"I could not finish: {error}"
    return "I am a scripted example and do not know this task, so I changed nothing."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, required=True, help="where the work is done")
    parser.add_argument("--task-dir", type=Path, required=True, help="holds the prompt files so far")
    parser.add_argument("--round", type=int, default=1)
    parser.add_argument("--trace", type=Path, required=True, help="the JSON Lines file to write")
    args = parser.parse_args()

    files = sorted(path for path in args.task_dir.rglob("*") if path.is_file())
    prompts = [path for path in files if not path.is_relative_to(args.task_dir / "fixtures")]
    with args.trace.open("w", encoding="utf-8") as trace:
        tools = Tools(args.workspace, trace)
        # Every task that it knows has a single round.
        known = args.round == 1 and prompts
        answer = solve(tools, prompts[0].read_text("utf-8") if known else "")
        tools.record("OUTPUT", content=answer)
    print(answer)


if __name__ == "__main__":
    main()
