"""Shared code of the checks that run programs in the sandbox."""

import asyncio
import contextlib
import json
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from agentgauge.model.base import Seconds, Text, TextList
from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box, Command, Finished, Role
from agentgauge.model.reason import Reason, from_stored
from agentgauge.model.task import Check, Finding, Task, WorkspacePath
from agentgauge.sandbox.rpc import bootstrap_argv, job_line
from agentgauge.scoring.checks.files import MAX_FILE_BYTES, unreadable
from agentgauge.scoring.checks.scratch import Overlay, scratch_folder, workspace_copy
from agentgauge.scoring.checks.text import as_list
from agentgauge.scoring.crashes import is_agents_module
from agentgauge.support.output import one_line
from agentgauge.support.trees import files_under
from agentgauge.support.untrusted_files import open_folder

# The agent could write to the home folder, from which Python would load `usercustomize`.
PYTHON_ENV = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONNOUSERSITE": "1", "PYTHONUTF8": "1"}

SANDBOXED = "agentgauge.scoring.checks.sandboxed"

_START_UP_SEC = 60
_PYTEST_NEEDS = ("pytest", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli")
_MESSAGE_KEYS = ("failed", "broken", "unusable")  # in a program's report

WorkspacePaths = Annotated[
    list[WorkspacePath], BeforeValidator(as_list, json_schema_input_type=list[str] | str)
]


async def run_untruncated(box: Box, command: Command) -> Finished:
    """Like `Box.run`, but stdout is not truncated, since a check may need the middle of it."""
    output = bytearray()
    finished = await box.run(
        replace(command, on_stdout=lambda chunk: output.extend(chunk[: MAX_FILE_BYTES - len(output)]))
    )
    too_long = (
        Reason("the limit of {n} MB of output", n=MAX_FILE_BYTES >> 20)
        if len(output) == MAX_FILE_BYTES
        else None
    )
    return replace(finished, stdout=output.decode(errors="replace"), exceeded=finished.exceeded or too_long)


def abort_reason(finished: Finished, timeout_sec: float) -> str | None:
    if finished.timed_out:
        return Reason("did not end within {seconds} s", seconds=f"{timeout_sec:g}")
    return Reason("exceeded {limit}", limit=finished.exceeded) if finished.exceeded else None


async def run_program(
    evidence: Evidence,
    program: str,
    job: Mapping[str, Any],
    *,
    cwd: Path,
    timeout_sec: float,
    env: Mapping[str, str] | None = None,
    runs: int = 1,
) -> dict[str, Any]:
    """Run a module like those in `sandboxed/`. Its report has `failed` if the agent's code ended it."""
    package = evidence.task.environment and evidence.task.environment.package
    # `-X agentgauge` keeps the workspace off the import path until the program adds it.
    starts_with_agents_code = bool(package and package.name.lower() in _PYTEST_NEEDS)
    options = [] if starts_with_agents_code else ["-X", "agentgauge"]
    command = Command(
        bootstrap_argv(evidence.box, *options),
        Role.CHECK,
        cwd=cwd,
        env={**PYTHON_ENV, **(env or {})},
        stdin=job_line(f"{SANDBOXED}.harness", program, **job, timeout_sec=timeout_sec),
        timeout_sec=_START_UP_SEC + timeout_sec * runs,
    )
    finished = await run_untruncated(evidence.box, command)
    started, _, line = finished.stdout.partition("\n")
    if started != "{}":
        cause = evidence.box.explain(finished.stderr) or one_line(finished.stderr[-300:])
        if starts_with_agents_code and evidence.agent_changes:
            return {"failed": Reason("{path} cannot be loaded: {error}", path="pytest", error=cause)}
        raise TrialError(
            Failure.TASK_ERROR,
            Reason("{python} could not start it: {cause}", python=evidence.box.python, cause=cause),
        )
    if finished.exit_code or not line.endswith("\n") or line.count("\n") > 1:
        return {
            "failed": abort_reason(finished, timeout_sec) or Reason("the code under test disturbed the check")
        }
    report: dict[str, Any] = json.loads(line)
    report |= {key: from_stored(report[key]) for key in _MESSAGE_KEYS if key in report}
    if "broken" in report:
        raise TrialError(Failure.TASK_ERROR, report["broken"])
    return report


async def blame_missing_module(module: str | None, task: Task) -> None:
    if module and not await asyncio.to_thread(is_agents_module, module, task):
        message = Reason(
            "it needs the Python module {module}; add it to the task's `environment`",
            module=repr(module),
        )
        raise TrialError(Failure.TASK_ERROR, message)


def task_file(task: Task, name: str) -> Path | None:
    """A file or folder that lies within the task's folder, and so is covered by its digest."""
    path = task.folder / name
    inside = not Path(name).is_absolute() and ".." not in Path(name).parts and bool(Path(name).parts)
    return path if inside and path.exists() else None


class CodeCheck(Check):
    """The keys and the setting of the checks that run code."""

    hidden: TextList = []
    """Files and folders in the task's folder, laid over a copy of the workspace."""
    requires: TextList = []
    """Programs for `command`, npm packages for `jest`, else Python modules."""
    timeout_sec: Seconds = 60
    env: dict[str, Text] = {}

    def hidden_files(self, task: Task) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for source in filter(None, (task_file(task, name) for name in self.hidden)):
            files |= files_under(source) if source.is_dir() else {source.name: source}
        return files

    def problems_in(self, task: Task) -> list[str]:
        problems = []
        for name in self.hidden:
            source = task_file(task, name)
            if source is None:
                problems.append(f"hidden: {name!r} is not in the task's folder")
            elif Path(name).parts[0].lower() in ("solution", "ground_truth.json"):
                problems.append(f"hidden: the code under test must not see {name!r}")
        return problems

    def overlay(self, evidence: Evidence) -> Overlay | None:
        """What to lay over a copy of the workspace, or None to run in the workspace itself."""
        return self.hidden_files(evidence.task) if self.hidden else None

    @abstractmethod
    async def execute(self, evidence: Evidence, folder: Path, scratch: Path) -> Finding:
        """Run in `folder`, which is the workspace or its copy."""

    async def verify(self, evidence: Evidence) -> Finding:
        box, folder = evidence.box, evidence.workspace
        overlay = await asyncio.to_thread(self.overlay, evidence)
        async with scratch_folder(box) as scratch, contextlib.AsyncExitStack() as stack:
            try:
                with open_folder(folder, "."):
                    if overlay is not None:
                        folder = await stack.enter_async_context(
                            workspace_copy(box, scratch / "workspace", overlay)
                        )
            except OSError as error:
                return unreadable(Reason("the workspace"), error)
            return await self.execute(evidence, folder, scratch)
