"""The check that runs a command."""

import asyncio
import posixpath
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BeforeValidator, Field, field_validator

from agentgauge.model.base import Text
from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.patterns import Pattern
from agentgauge.model.process import Command, Finished, Role
from agentgauge.model.reason import Reason, joined
from agentgauge.model.task import Finding, Task
from agentgauge.scoring.checks.execution import (
    PYTHON_ENV,
    CodeCheck,
    abort_reason,
    blame_missing_module,
    run_untruncated,
)
from agentgauge.scoring.checks.text import (
    Texts,
    all_found,
    as_list,
    equal_text,
    first_failure,
    found_in,
    matching_text,
)
from agentgauge.scoring.crashes import is_asked_for, is_named_in_fixtures
from agentgauge.support.output import one_line
from agentgauge.support.python_shims import write_python_shims
from agentgauge.support.trees import files_under

_FIRST_MISSING = 'for name; do command -v "$name" >/dev/null || { printf %s "$name"; exit; }; done'
_NOT_FOUND = re.compile(r"(?m)(?:^|[ :])([\w.+-]{1,100}): (?:command )?not found$")
_NO_MODULE = re.compile(r"No module named '?(\w+)")
_HAS_MODULE = 'python -I -c "import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))" "$1"'
_WIDENS_SEARCH = re.compile(r"\bPATH=|\binstall\b|(?:^|[;&|(]\s*)(?:\.|source|eval) ", re.MULTILINE)

ExitCodes = Annotated[list[int], BeforeValidator(as_list, json_schema_input_type=list[int] | int)]


def _in_solution(program: str, task: Task) -> bool:
    paths = [*files_under(task.solution), *task.expected_files]
    return any(posixpath.basename(path) == program for path in paths)


class ShellCheck(CodeCheck):
    """The base of the checks that run a command."""

    run: str | list[Text]
    """A line for `sh`, or a list of arguments."""

    @field_validator("run")
    @classmethod
    def _is_a_command(cls, run: str | list[str]) -> str | list[str]:
        if not "".join(run).strip() or "\0" in "".join(run):
            raise ValueError("should be a command")
        if re.search(r"(?<!\$)\{(?:workspace|task_dir|project_root)\}/", "".join(run)):
            raise ValueError("takes no placeholders: it runs in the workspace, and `hidden` adds files")
        return run

    @property
    def line(self) -> str:
        return self.run if isinstance(self.run, str) else shlex.join(self.run)

    async def run_line(
        self,
        evidence: Evidence,
        folder: Path,
        scratch: Path,
        assess: Callable[[Finished], Finding],
        stdin: str | None = None,
    ) -> Finding:
        """Raises a `task_error` where it failed for want of a program or module that the line names."""
        box = evidence.box
        write_python_shims(scratch, ".", box.python)
        programs = [str(scratch), *([str(Path(box.python).parent)] if "/" in box.python else [])]

        async def shell(line: str, *arguments: str, stdin: str | None = None) -> Finished:
            # Not an argument, where the agent of another trial could see it with `ps`.
            script = f'unset AGENTGAUGE_CHECK; PATH={shlex.quote(":".join(programs))}:"$PATH"; {line}'
            argv = ["sh", "-c", 'eval "$AGENTGAUGE_CHECK"', "sh", *arguments]
            env = PYTHON_ENV | self.env | {"AGENTGAUGE_CHECK": script}
            given = None if stdin is None else stdin.encode()
            return await run_untruncated(box, Command(argv, Role.CHECK, folder, env, given, self.timeout_sec))

        async def require(names: list[str]) -> None:
            if names and (missing := (await shell(_FIRST_MISSING, *names)).stdout):
                raise TrialError(
                    Failure.TASK_ERROR,
                    Reason("it needs the program {missing}, which is not installed", missing=repr(missing)),
                )

        await require(self.requires)
        finished = await shell(self.line, stdin=stdin)
        finding = await asyncio.to_thread(assess, finished)
        if not finding.passed:
            # Only what the line itself names is the check's need; the rest is the agent's code calling out.
            programs_lacked = [name for name in _NOT_FOUND.findall(finished.stderr) if self._names(name)]
            await require([name for name in programs_lacked if not self._is_agents(name, evidence.task)])
            for module in dict.fromkeys(_NO_MODULE.findall(finished.stderr)):
                named = re.search(rf"(?:-m|import|from) +{module}\b", self.line)
                if named and (await shell(_HAS_MODULE, module)).exit_code:
                    await blame_missing_module(module, evidence.task)
        return finding

    def _is_agents(self, program: str, task: Task) -> bool:
        """Whether the task asks for a program, and the line looks for it where the agent could put it."""
        reachable = "PATH" in self.env or _WIDENS_SEARCH.search(self.line) or _in_solution(program, task)
        return bool(reachable) and (is_asked_for(program, task) or is_named_in_fixtures(program, task))

    def _names(self, program: str) -> bool:
        starts = r"(?m)(?:^|[;&|({`!]|\b(?:then|do|else|if|while|exec))\s*(?:\w+=\S*\s+)*"
        return bool(re.search(rf"{starts}{re.escape(program)}(?:$|[\s;&|)`])", self.line))


class RunCommand(ShellCheck):
    stdin: Text | None = None
    exit_code: ExitCodes = Field(default=[0], min_length=1)
    stdout: Text | None = Field(default=None, validation_alias=AliasChoices("stdout", "value"))
    stdout_contains: Texts = []
    stdout_matches: Pattern | None = None
    stderr_contains: Texts = []
    exact: bool = False

    async def execute(self, evidence: Evidence, folder: Path, scratch: Path) -> Finding:
        return await self.run_line(evidence, folder, scratch, self._assess, self.stdin)

    def _assess(self, finished: Finished) -> Finding:
        output = finished.stdout + finished.stderr
        if cause := abort_reason(finished, self.timeout_sec):
            return Finding(False, Reason("the command {cause}", cause=cause), actual=output)
        if finished.exit_code not in self.exit_code:
            last_line = one_line(output.rstrip().rpartition("\n")[2])
            detail = joined(
                [Reason("the command exited with code {code}", code=finished.exit_code), last_line]
            )
            codes = Reason("exit code {codes}", codes=", ".join(map(str, self.exit_code)))
            return Finding(False, detail, codes, output)
        findings = []
        if self.stdout is not None:
            findings.append(equal_text(Reason("the output"), self.stdout, finished.stdout, exact=self.exact))
        if self.stdout_matches is not None:
            findings.append(matching_text(Reason("the output"), self.stdout_matches, finished.stdout))
        for subject, wanted, text in (
            (Reason("the output"), self.stdout_contains, finished.stdout),
            (Reason("the error output"), self.stderr_contains, finished.stderr),
        ):
            findings.append(all_found(subject, wanted, found_in(text, wanted, exact=self.exact), text))
        return first_failure(findings)
