"""Shared by the connectors that start a program: its settings, the files it needs, and its exit status."""

import os
import re
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentgauge.model.connector import Connector, Session, Turn
from agentgauge.model.errors import ClaimedOutage, TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Access, Box, Command, Finished, Role
from agentgauge.model.reason import Reason, joined
from agentgauge.model.redaction import secrets_in
from agentgauge.model.settings import Agent, ProgramSettings
from agentgauge.model.text import fill
from agentgauge.sandbox.installs import projects_behind
from agentgauge.sandbox.relay import loopback_ports
from agentgauge.support.output import without_colours

OUTAGE_EXIT_CODE = 75  # EX_TEMPFAIL of sysexits.h
_STDERR_TAIL = 2000
_LOADER_FAILED = re.compile(r"[^:\n]+: error while loading shared libraries: .*\n")
_MODULE_PATHS = ("PYTHONPATH", "NODE_PATH", "CLASSPATH")
_PROJECT_TOOLS = ("uv", "poetry", "pipenv", "pdm", "npm", "pnpm", "yarn")
_TOOL_IN_A_SCRIPT = re.compile(r"\b(uv|poetry|pipenv) run\b")
_LARGEST_WRAPPER = 64 << 10
_URL = re.compile(r"\w+://[\w.:@\[\]-]+(?:/[\w./-]*\w)?")
_PROJECT_PATH = re.compile(r"\{project_root\}/[^\s\"';:|&<>()]+")


class Program(ProgramSettings):
    @staticmethod
    def of(settings: ProgramSettings) -> "Program":
        return Program.model_construct(**settings.model_dump(include=set(ProgramSettings.model_fields)))

    def access(self, project_root: Path) -> Access:
        known = {"project_root": str(project_root)}
        cwd = fill(self.cwd, known)
        program = _resolve_command(fill(self.command, known), project_root, Path(cwd))
        named = dict.fromkeys([program, *(fill(path, known) for path in self._paths())])
        module_paths = (path for name in _MODULE_PATHS for path in self.env.get(name, "").split(":"))
        paths = [*filter(os.path.isfile, named), cwd, *(fill(path, known) for path in module_paths)]
        paths += map(str, projects_behind(program))
        files = [Path(path) for path in paths if path.startswith("/") and os.path.exists(path)]
        programs = [program]
        if tools := self._project_tools(cwd, files):
            project = Path(cwd) if os.path.isfile(f"{cwd}/pyproject.toml") else project_root
            environments = (folder / ".venv/bin/python" for folder in (project, project_root))
            programs += [*(tools - {os.path.basename(program)}), *map(str, filter(Path.exists, environments))]
        if tools or self._runs_module_of(project_root):
            files.append(project_root)
        search_path = self.env.get("PATH")
        urls = local_urls([*self.args, *self.env.values()])
        return Access(programs, files, search_path and fill(search_path, known), list(self.env), urls=urls)

    def _project_tools(self, cwd: str, files: Iterable[Path]) -> set[str]:
        """The project tools, such as `uv run`, that start the agent, directly or from a shell script."""
        if os.path.basename(self.command) in _PROJECT_TOOLS and {"run", "start"} & {*self.args}:
            return {os.path.basename(self.command)}
        texts = [" ".join(self.args)]
        for path in (*map(str, files), *(os.path.join(cwd, text) for text in self.args)):
            is_script = path.startswith("/") and path.endswith(".sh")
            if is_script and os.path.isfile(path) and os.access(path, os.R_OK):
                with open(path, errors="replace") as script:
                    texts.append(script.read(_LARGEST_WRAPPER))
        return set(_TOOL_IN_A_SCRIPT.findall("\n".join(texts)))

    def _runs_module_of(self, project_root: Path) -> bool:
        """Whether its arguments hold `-m`, and a module that lies in the project's root."""
        if "-m" not in self.args[:-1]:
            return False
        package = self.args[self.args.index("-m") + 1].partition(".")[0]
        path = project_root / package
        return package.isidentifier() and (os.path.isdir(path) or os.path.isfile(f"{path}.py"))

    def secrets(self) -> set[str]:
        return secrets_in(self.env)

    def _paths(self) -> Iterator[str]:
        for text in (self.command, *self.args, *self.env.values()):
            yield text
            if text.startswith("-"):
                yield text.partition("=")[2]
            yield from _PROJECT_PATH.findall(text)

    def command_for(self, session: Session, turn: Turn) -> Command:
        return self.command_in(session.box, session.env, turn.fill)

    def command_in(self, box: Box, variables: Mapping[str, str], filled: Callable[[str], str]) -> Command:
        root, cwd = Path(filled("{project_root}")), box.root / filled(self.cwd)
        argv = [_resolve_command(filled(self.command), root, cwd), *map(filled, self.args)]
        env = {name: filled(value) for name, value in self.env.items()}
        if cwd != root and self._runs_module_of(root):
            env["PYTHONPATH"] = ":".join(filter(None, [env.get("PYTHONPATH"), str(root)]))
        if os.path.basename(argv[0]) == "uv" and argv[1:2] == ["run"] and cwd.is_relative_to(box.root):
            # uv would take the nearest project, which may be the task's.
            has_choice = any(text.startswith(("--project", "--directory", "--no-project")) for text in argv)
            if not has_choice and (root / "pyproject.toml").is_file():
                argv[2:2] = ["--project", str(root)]
        return Command(argv, Role.AGENT, cwd=cwd, env={**variables, **env})


def local_urls(texts: Iterable[str]) -> list[str]:
    return [url for text in texts for url in _URL.findall(text) if loopback_ports(url)]


def _resolve_command(command: str, project_root: Path, cwd: Path) -> str:
    """The command's path. A relative one is looked for from `cwd`, then from the project's root."""
    if command.startswith("~"):
        return os.path.expanduser(command)
    if "/" in command:
        for folder in (cwd, project_root):
            if folder.is_absolute() and os.path.isfile(path := os.path.join(folder, command)):
                return os.path.normpath(path)
    return command


class ProgramConnector(Connector):
    """The base of a connector whose `Params` are a `Program`."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._params: Program = agent.params

    @property
    def env(self) -> Mapping[str, str]:
        return {**self._params.env, **super().env}

    def with_program(self, change: Callable[[Any], Any]) -> Agent:
        return replace(super().with_program(change), params=change(self.agent.params))

    def access(self) -> Access:
        return self._params.access(self.agent.project_root)

    def secrets(self) -> Iterable[str]:
        return self._params.secrets()


def with_stderr(message: str, stderr: str, box: Box) -> str:
    """Append the end of a program's error output, and any path that the sandbox denied."""
    tail = without_colours(stderr).strip()
    if len(tail) > _STDERR_TAIL:
        # From a whole word on, since the end of a key would escape redaction.
        tail = tail[-_STDERR_TAIL:].split(maxsplit=1)[-1]
    explanation = box.explain(stderr)
    return joined([joined([message, tail]), explanation], "{first}\n{second}")


def ending(exit_code: int) -> str:
    if exit_code >= 0:
        return Reason("exited with code {code}", code=exit_code)
    return Reason("was ended by signal {n} ({name})", n=-exit_code, name=signal.strsignal(-exit_code))


def stopped_at_cap(reason: str) -> TrialError:
    return TrialError(Failure.LIMIT, Reason("the agent stopped at its cap: {reason}", reason=reason[:2000]))


def require_success(finished: Finished, box: Box) -> None:
    if finished.exceeded:
        raise TrialError(
            Failure.LIMIT, Reason("the agent exceeded a cap: {exceeded}", exceeded=finished.exceeded)
        )
    if finished.exit_code == 127 and _LOADER_FAILED.fullmatch(finished.stderr):
        message = Reason(
            "the program lacks a library; install it, or set LD_LIBRARY_PATH in the agent's `env`"
        )
        raise TrialError(Failure.INFRA_ERROR, with_stderr(message, finished.stderr, box))
    if finished.exit_code == OUTAGE_EXIT_CODE:
        message = Reason("the agent reported an outage (exit code {code})", code=OUTAGE_EXIT_CODE)
        raise ClaimedOutage(with_stderr(message, finished.stderr, box))
    if finished.exit_code:
        message = Reason("the agent {ended}", ended=ending(finished.exit_code))
        raise TrialError(Failure.AGENT_ERROR, with_stderr(message, finished.stderr, box))
