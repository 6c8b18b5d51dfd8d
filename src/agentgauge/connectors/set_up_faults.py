"""Detects a program that failed because of its config, and says how to fix the config.

An error message alone is not enough: the missing file, module or variable must exist somewhere else.
"""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from agentgauge.model.process import Command, Finished
from agentgauge.model.reason import Reason
from agentgauge.model.redaction import is_secret
from agentgauge.sandbox.env_files import read_settings

_SEARCHED_CHARACTERS = 4000
_LONGEST_MESSAGE = 500
_SCRIPT = re.compile(r"[\w./-]+\.(?:py|sh|[cm]?[jt]s|rb|jar)")
_NO_MODULE = re.compile(r"No module named '?(\w+)")
_NO_FILE = re.compile(r"no such file|ENOENT|cannot find|can't open", re.IGNORECASE)
_RELATIVE_PATH = re.compile(r"(?<![\w/.-])(?:\./)?((?:[\w-][\w.-]*/)*[\w-][\w.-]*\.\w+)(?![\w/])")
_MISSING = re.compile(
    r"KeyError|missing|not (?:set|found|defined|configured|provided)|\bunset\b|unbound|undefined|required"
    r"|must be|\bset(?:ting)?\b|\bempty\b|did not find|\bno \w+|未设置|未配置|未找到|缺少|请设置",
    re.IGNORECASE,
)
_ERROR_WORDS = re.compile(r"\b(?:error|please)\b|错误|请", re.IGNORECASE)
_NO_CREDENTIALS = re.compile(r"api[ _-]?key|authenticat|unauthorized|credentials", re.IGNORECASE)
_UV_DENIED = re.compile(r"\(os error (?:13|30)\)")
_UV_WRITES = re.compile(r"\.venv|uv\.lock")
_START_IN_THE_PROJECT = Reason('add cwd: "{project_root}" to its params')


@dataclass(frozen=True, slots=True)
class FirstRun:
    """How a program was first started, and how it ended."""

    project_root: Path
    command: Command
    prompt: str
    finished: Finished

    @property
    def errors(self) -> str:
        return self.finished.stderr[-_SEARCHED_CHARACTERS:]

    def is_only_in_the_project(self, path: str) -> bool:
        return (self.project_root / path).is_file() and not Path(self.command.cwd or "", path).exists()


def set_up_fault(first: FirstRun) -> str | None:
    """The change of config that would let the program work, if one is found."""
    if not first.finished.exit_code:
        return _missing_variable(first)
    finders = (_stale_environment, _missing_script, _missing_module, _missing_file, _missing_variable)
    return next(filter(None, (find(first) for find in finders)), None)


def _stale_environment(first: FirstRun) -> str | None:
    if _UV_DENIED.search(first.errors) and _UV_WRITES.search(first.errors):
        return Reason(
            "uv cannot update the project's environment from within the sandbox, so run `uv sync` first"
        )
    return None


def _missing_script(first: FirstRun) -> str | None:
    arguments = first.command.argv[1:]
    words = (
        text for text in arguments if not text.startswith("-") and text not in ("run", "python", "python3")
    )
    script = next(words, "")
    path = script.removeprefix(f"{first.project_root}/")
    if not _SCRIPT.fullmatch(path) or os.path.basename(path) not in first.finished.stderr:
        return None
    if path != script and not os.path.exists(script):
        return Reason("the agent's script {script} does not exist", script=script)
    if path == script and first.is_only_in_the_project(path):
        return Reason(
            "the agent starts in its sandbox, so write its script as {project_root}/{path}", path=path
        )
    return None


def _missing_module(first: FirstRun) -> str | None:
    last_line = first.errors.strip().rpartition("\n")[2]
    if not (found := _NO_MODULE.search(last_line)) or "." in last_line[found.end() :].partition("'")[0]:
        return None
    module, root, program = found[1], first.project_root, first.command.argv[0]

    def holds_it(folder: Path) -> bool:
        return (folder / module).is_dir() or (folder / f"{module}.py").is_file()

    for packages in root.glob("*/lib/python*/site-packages"):
        environment = packages.parents[2]
        installed = holds_it(packages) or any(packages.glob(f"{glob.escape(module)}-*.dist-info"))
        if installed and not program.startswith(f"{environment}/") and os.path.basename(program) != "uv":
            python = f"{environment.name}/bin/python"
            return Reason(
                "the module {module} is installed in {name}, so start the agent with {python}",
                module=module,
                name=environment.name,
                python=python,
            )
    if holds_it(root / "src"):
        return Reason(
            'the package {module} is not installed, so add env: {PYTHONPATH: "{project_root}/src"}',
            module=module,
        )
    return None


def _missing_file(first: FirstRun) -> str | None:
    cwd = first.command.cwd or Path()
    for line in filter(_NO_FILE.search, first.errors.splitlines()):
        for path in _RELATIVE_PATH.findall(line.replace(f"{cwd}/", "")):
            # In a workspace, a file such as README.md or src/main.py is more likely to be the task's.
            may_be_the_tasks = cwd.name == "workspace" and (
                "/" not in path or (cwd / path.split("/")[0]).exists()
            )
            if first.is_only_in_the_project(path) and not may_be_the_tasks and path not in first.prompt:
                return Reason(
                    "the agent looks for {path} in the folder where it starts, so {advice}",
                    path=path,
                    advice=_START_IN_THE_PROJECT,
                )
    return None


def _missing_variable(first: FirstRun) -> str | None:
    finished, passed = first.finished, first.command.env
    if finished.exit_code:
        output = f"{finished.stdout[-_LONGEST_MESSAGE:]}\n{first.errors}"
    else:
        output = finished.stdout.strip() or finished.stderr
        if len(output) > _LONGEST_MESSAGE or not _ERROR_WORDS.search(output):
            return None
    # pydantic gives a field's name a line of its own.
    lines = re.sub(r"\n\s+(?=Field required)", " ", output).splitlines()
    messages = " ".join(line for line in lines if _MISSING.search(line) and "warn" not in line.lower())
    in_file = read_settings(str(first.project_root / ".env")) or {}
    withheld = {
        name: value for name, value in (in_file | dict(os.environ)).items() if value and name not in passed
    }
    words = set(re.findall(r"\w+", messages.upper())) - set(re.findall(r"\w+", first.prompt.upper()))
    names = [
        name
        for name, value in withheld.items()
        if name in words and "_" in name and (is_secret(name, value) or f"KeyError: '{name}'" in messages)
    ]
    has_no_key = not any(is_secret(name, value) for name, value in passed.items())
    last_line = first.errors.strip().rpartition("\n")[2]
    if not names and finished.exit_code and has_no_key and _NO_CREDENTIALS.search(last_line):
        names = [name for name in in_file if name in withheld and is_secret(name, withheld[name])]
    if not names:
        return None
    entries = ", ".join(f'{name}: "${{{name}}}"' for name in names)
    return Reason(
        "the agent gets only the variables that its config names, so add env: {{entries}} to its params",
        entries=entries,
    )
