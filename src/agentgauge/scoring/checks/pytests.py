"""The checks that run tests: the task's on the agent's code, and the agent's on the task's mutants."""

import asyncio
import compileall
import importlib.util
import os
import posixpath
import re
import sys
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from agentgauge.model.base import Text, Written
from agentgauge.model.errors import InvalidFileError, TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.patterns import workspace_path
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding, Task, WorkspacePath
from agentgauge.scoring.checks import selection
from agentgauge.scoring.checks.execution import (
    SANDBOXED,
    CodeCheck,
    WorkspacePaths,
    blame_missing_module,
    run_program,
)
from agentgauge.scoring.checks.files import is_glob
from agentgauge.scoring.checks.named_tests import NamedTests, RunOfTests
from agentgauge.scoring.checks.scratch import Overlay
from agentgauge.scoring.checks.text import as_list
from agentgauge.scoring.crashes import is_asked_for
from agentgauge.support.documents import read_text
from agentgauge.support.output import listed
from agentgauge.support.trees import files_under
from agentgauge.support.untrusted_files import write_inside

_OTHER_LEXERS = re.compile(r"/lexers/(?!__init__|_mapping|python|diff)")


def _target(target: str) -> str:
    path, mark, test = target.partition("::")
    if is_glob(path):
        raise ValueError("should name files or folders, not a glob")
    return workspace_path(path) + mark + test


Targets = Annotated[
    list[Annotated[Text, AfterValidator(_target)]],
    BeforeValidator(as_list, json_schema_input_type=list[str] | str),
]


@cache
def _compile_pytest() -> None:
    """Some installers leave no bytecode, and the sandbox may write none: each start would compile pytest."""
    for package in ("_pytest", "pluggy", "iniconfig", "pygments", "pytest"):
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and spec.cached and not os.path.exists(spec.cached):
            folder = os.path.dirname(spec.origin)
            if os.access(folder, os.W_OK):
                compileall.compile_dir(folder, quiet=2, rx=_OTHER_LEXERS)


def _is_agents_fixture(name: str, task: Task) -> bool:
    """Whether the code under test should define a fixture, as opposed to a plug-in."""
    solved = files_under(task.solution)
    files = [*files_under(task.fixtures).values(), *solved.values()]
    sources = (file.read_bytes() for file in files if file.suffix in (".py", ".sh") and file.is_file())
    is_defined = any(f"def {name}(".encode() in source for source in sources)
    # Where there is a solution, it shows all that the agent has to define.
    return is_defined or (not solved and is_asked_for(name, task))


class _RunsTests(CodeCheck):
    path: Targets = []
    """Files, folders or test ids."""
    python_path: WorkspacePaths = [".", "src"]
    """By default that of the task's environment, if it has one."""
    min_tests: int = Field(default=1, ge=1)
    partial: bool = False

    def targets(self, task: Task) -> list[str]:
        return self.path or list(filter(selection.is_test, self.hidden_files(task))) or ["."]

    def _import_folders(self, task: Task) -> list[str]:
        declared = task.environment and task.environment.python_path
        return list(declared) if declared and "python_path" not in self.model_fields_set else self.python_path

    def _without_shadowing(self, evidence: Evidence, tests: list[str]) -> dict[str, Path | bytes | None]:
        folders = [*self._import_folders(evidence.task), *map(posixpath.dirname, tests)]
        return dict.fromkeys(selection.shadowing_modules(evidence, folders))

    def _set_up(self, evidence: Evidence, folder: Path, agent_tests: bool) -> dict[str, Any]:
        """Write the task's pytest config into the workspace copy, and return the job's fields for it."""
        task = evidence.task
        config = selection.task_config(evidence, self.targets(task), self.hidden_files(task))
        if config:
            write_inside(folder, *config)
        given = [*selection.starting_files(evidence), *task.expected_files]
        changed = [posixpath.basename(change.path) for change in evidence.agent_changes]
        return {
            "config": config and config[0],
            "task_modules": sorted({name for path in given for name in re.split("[/.]", path)}),
            "written": selection.written_lines(evidence),
            "agents_conftest": agent_tests and "conftest.py" in changed,
        }

    async def _run(self, evidence: Evidence, folder: Path, **job: Any) -> dict[str, Any]:
        if evidence.box.python == sys.executable:
            await asyncio.to_thread(_compile_pytest)
        job = {"by_name": False, "named": [], "by_testpaths": False, **job}
        job |= {
            "targets": self.targets(evidence.task),
            "python_path": self._import_folders(evidence.task),
            "min_tests": self.min_tests,
            "requires": self.requires,
        }
        job |= await asyncio.to_thread(self._set_up, evidence, folder, job["agent_tests"])
        runs = 2 + len(job.get("mutants", ()))
        return await run_program(
            evidence,
            f"{SANDBOXED}.testing",
            job,
            cwd=folder,
            timeout_sec=self.timeout_sec,
            env=self.env,
            runs=runs,
        )


class Pytest(_RunsTests, NamedTests):
    agent_tests: bool | None = None
    """Run the tests as the agent left them. By default, only where the task has none at `path`."""

    def _named_files(self) -> list[str]:
        return list(dict.fromkeys(test.partition("::")[0] for test in self.named))

    def targets(self, task: Task) -> list[str]:
        return self.path or sorted(self._named_files()) or super().targets(task)

    def _own_tests(self, evidence: Evidence) -> list[str]:
        paths = [*self.hidden_files(evidence.task), *selection.starting_files(evidence)]
        return [] if self.agent_tests else selection.selected(paths, self.targets(evidence.task))

    def problems_in(self, task: Task) -> list[str]:
        if problems := super().problems_in(task):
            return problems
        hidden = self.hidden_files(task)
        if self.named and not task.hooks:
            known = hidden | files_under(task.fixtures)
            if unknown := [path for path in self._named_files() if path not in known]:
                return [f"{unknown[0]!r} is in neither the fixtures nor `hidden` (write FILE::TEST)"]
        if self.hidden and not (self.path or self.named) and not any(map(selection.is_test, hidden)):
            return ["hidden: no file there is named test_*.py or *_test.py; name the tests in `path`"]
        # Otherwise a test of that name would be left for the agent to write.
        for target in (target.partition("::")[0] for target in self.path):
            if (task.folder / target).is_file() and target not in hidden | files_under(task.fixtures):
                return [
                    f"path: {target!r} is in the task's folder, not in the workspace; name it in `hidden`"
                ]
        return []

    def overlay(self, evidence: Evidence) -> Overlay:
        hidden, own = self.hidden_files(evidence.task), self._own_tests(evidence)
        overlay = self._without_shadowing(evidence, own)
        if own or self.agent_tests is False:
            visible = [test for test in own if test not in hidden]
            for change in selection.tampering(evidence, self.targets(evidence.task), visible):
                overlay[change.path] = selection.original(change, evidence)
        return overlay | hidden

    async def execute(self, evidence: Evidence, folder: Path, scratch: Path) -> Finding:
        own = await asyncio.to_thread(self._own_tests, evidence)
        hidden = list(self.hidden_files(evidence.task))
        # The config's `testpaths` must not leave out a hidden test, unless names say which count.
        by_testpaths = (
            self.targets(evidence.task) == ["."] and bool(own) and (self.by_name or not (self.path or hidden))
        )
        choice = {"by_name": self.by_name, "named": self.named, "by_testpaths": by_testpaths}
        report = await self._run(evidence, folder, trusted=[*own, *hidden], agent_tests=not own, **choice)
        if own:
            await blame_missing_module(report.get("missing_module"), evidence.task)
        fixture = report.get("missing_fixture")
        if fixture and not await asyncio.to_thread(_is_agents_fixture, fixture, evidence.task):
            message = Reason(
                "it needs the pytest fixture {fixture}; add its plug-in to the task's `environment`",
                fixture=repr(fixture),
            )
            raise TrialError(Failure.TASK_ERROR, message)
        if self.by_name:
            return self.assess(_run_of_tests(report, self.named))
        if "failed" not in report:
            return Finding(True, Reason("{passed} passed", passed=report["passed"]))
        credit = report["passed"] / report["counted"] if self.partial and report.get("counted") else None
        return Finding(False, report["failed"], Reason("all tests pass"), report.get("output"), credit=credit)


def _run_of_tests(report: dict[str, Any], named: list[str]) -> RunOfTests:
    """A name without its parameters passes when all of them do."""
    passed, failures = set(report.get("passed_tests", ())), report.get("failures", {})
    if named:
        failures = {test.partition("[")[0]: cause for test, cause in failures.items()} | failures
        passed |= {test.partition("[")[0] for test in passed} - failures.keys()
    return RunOfTests(frozenset(passed), failures, report.get("failed"), report.get("output"))


class Mutant(Written):
    path: WorkspacePath
    old: str = Field(min_length=1)
    new: str
    id: Text | None = None

    @property
    def name(self) -> str:
        return self.id or f"{self.old} -> {self.new}"


class Mutation(_RunsTests):
    mutants: list[Mutant] = Field(min_length=1)

    def _right_files(self, task: Task) -> dict[str, Path]:
        files = files_under(task.fixtures) | self.hidden_files(task)
        return {mutant.path: files[mutant.path] for mutant in self.mutants if mutant.path in files}

    def problems_in(self, task: Task) -> list[str]:
        files = self._right_files(task)
        found = ((number, _mutant_problem(mutant, files)) for number, mutant in enumerate(self.mutants, 1))
        return super().problems_in(task) or [f"mutant {number}: {cause}" for number, cause in found if cause]

    def overlay(self, evidence: Evidence) -> Overlay:
        task = evidence.task
        return (
            self._without_shadowing(evidence, self.path) | self.hidden_files(task) | self._right_files(task)
        )

    async def execute(self, evidence: Evidence, folder: Path, scratch: Path) -> Finding:
        right = {path: read_text(file) for path, file in self._right_files(evidence.task).items()}
        mutants = [
            (mutant.path, right[mutant.path].replace(mutant.old, mutant.new)) for mutant in self.mutants
        ]
        report = await self._run(evidence, folder, trusted=[], agent_tests=True, right=right, mutants=mutants)
        if "failed" in report:
            detail = Reason("on the right code, {failed}", failed=report["failed"])
            return Finding(False, detail, Reason("all tests pass"), report.get("output"))
        survivors = [self.mutants[index].name for index in report["survivors"]]
        if not survivors:
            return Finding(True, Reason("{n} mutants rejected", n=len(mutants)))
        detail = Reason(
            "the tests accept {n} of {total} mutants: {survivors}",
            n=len(survivors),
            total=len(mutants),
            survivors=listed(survivors),
        )
        credit = 1 - len(survivors) / len(mutants) if self.partial else None
        return Finding(False, detail, Reason("every mutant is rejected"), "\n".join(survivors), credit=credit)


def _mutant_problem(mutant: Mutant, files: dict[str, Path]) -> str | None:
    if mutant.path not in files:
        return f"{mutant.path!r} is neither in the fixtures nor in `hidden`"
    try:
        right = read_text(files[mutant.path])
    except InvalidFileError as error:
        return str(error)
    if (count := right.count(mutant.old)) != 1:
        return f"`old` occurs {count} times in {mutant.path}, not once"
    if mutant.old == mutant.new:
        return "`new` is the same as `old`"
    if mutant.path.endswith(".py"):
        try:
            compile(right.replace(mutant.old, mutant.new), mutant.path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            return f"it is not valid Python, so any test would reject it: {error}"
    return None
