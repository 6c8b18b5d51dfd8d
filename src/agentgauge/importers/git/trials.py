"""Runs the tests of a draft as a run would, and reports each test's result."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import PrivateAttr

from agentgauge.config.agents import ready_made
from agentgauge.config.project import Project
from agentgauge.importers.drafts import TaskDraft, write_tasks
from agentgauge.model.environment import Environment
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.options import RunOptions
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Finding, Task
from agentgauge.model.trial import TrialRecord
from agentgauge.planning.setup import build_setup, open_connector
from agentgauge.sandbox.container.sandbox import ContainerSandbox
from agentgauge.sandbox.dependencies.installers import HostInstaller, Installer
from agentgauge.scoring.checks.junit import JUnit
from agentgauge.scoring.checks.named_tests import NamedTests, RunOfTests
from agentgauge.scoring.checks.pytests import Pytest
from agentgauge.store.writer import new_run_id
from agentgauge.tasks.native import NativeFormat
from agentgauge.tasks.suite import Suite
from agentgauge.trial.executor import LocalExecutor


class _Recording(NamedTests):
    """Records each test's result instead of grading."""

    _seen: RunOfTests | None = PrivateAttr(default=None)

    @property
    def by_name(self) -> bool:
        return True

    def assess(self, run: RunOfTests) -> Finding:
        self._seen = run
        return Finding(True)


class _RecordingPytest(_Recording, Pytest):
    pass


class _RecordingJUnit(_Recording, JUnit):
    pass


class Observed(NamedTuple):
    run: RunOfTests
    record: TrialRecord


class DraftTrials:
    """Runs drafts in the project's sandbox. They are written to `folder`."""

    def __init__(self, project: Project, options: RunOptions, folder: Path) -> None:
        self.folder = folder
        self.no_solution = folder / "no-solution"
        self.no_solution.mkdir()
        configured = ready_made("reference")
        options = options.model_copy(update={"judge": "none"})
        connector = open_connector(project, "reference", configured, options)
        setup = build_setup(project, configured, options, Suite(folder.name, folder, []), connector)
        self._executor = LocalExecutor(replace(setup, evaluators=()), new_run_id())
        self._containers = ContainerSandbox(setup.sandbox) if setup.sandbox.kind == "container" else None
        self._on_host = HostInstaller(setup.sandbox)
        self._in_images: dict[str, Installer] = {}  # reused, since pins are cached by installer

    async def close(self) -> None:
        self._on_host.close()
        await self._executor.close()
        if self._containers:
            await self._containers.close()

    async def installer(self, python: str) -> Installer:
        """Runs build backends and uv where the trials run."""
        if self._containers is None:
            return self._on_host
        task = Task("build", self.folder, (), (), environment=Environment(python))
        return self._in_images.setdefault(python, await self._containers.installer(task))

    def load(self, draft: TaskDraft) -> Task:
        write_tasks([draft], self.folder, replace=True)
        return NativeFormat().load(self.folder / draft.folder_name)

    async def observe(self, task: Task, check: Mapping[str, Any], solution: Path | None = None) -> Observed:
        """Run the check after the solution, by default the task's. Raises `TrialError` for a fault."""
        recording = (_RecordingPytest if check["type"] == "pytest" else _RecordingJUnit).model_validate(check)
        request = TrialRequest(replace(task, checks=(recording,)), 1, solution=solution)
        record = await self._executor.run(request)
        if recording._seen is None:
            raise TrialError(record.trial.failure or Failure.TASK_ERROR, record.trial.detail)
        return Observed(recording._seen, record)
