"""Scores a stored run again, as a new run, with today's checks, rules and judge."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from agentgauge import __version__
from agentgauge.api.options import RunOptions
from agentgauge.api.planning import RunPlan, open_suite, usable
from agentgauge.api.results import RunResult
from agentgauge.api.runs import execute
from agentgauge.api.setups import build_setup, open_connector, scoring_digest
from agentgauge.api.watching import Watcher
from agentgauge.config.agents import ready_made
from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.model.run import Manifest, RunStatus, TaskInfo
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Trial
from agentgauge.runner.rescoring import Rescorer
from agentgauge.runner.rig import Rig
from agentgauge.runner.setup import RunSetup
from agentgauge.store.locate import run_path
from agentgauge.store.reader import RunFile
from agentgauge.store.writer import new_run_id
from agentgauge.tasks.suite import Suite


class _StoredTrials:
    def __init__(self, run: RunFile, tasks: Mapping[str, Task | BrokenTask]) -> None:
        self._requests: Iterator[TrialRequest] = (
            TrialRequest(tasks[row.task], row.repeat, row.attempt, row.extra) for row in run.rows()
        )

    def take(self) -> TrialRequest | None:
        return next(self._requests, None)

    def report(self, trial: Trial) -> None:
        return


async def rescore_run(
    project: Project, path: Path, options: RunOptions, watcher: Watcher | None = None
) -> RunResult:
    with RunFile(path) as run:
        stored = run.manifest
        if stored.status is RunStatus.RUNNING:
            raise UsageError(f"run {stored.id} is still running")
        plan, unlike = _plan(project, run, options)

        def stay_partial(manifest: Manifest) -> None:
            if manifest.status is RunStatus.FINISHED and stored.status is not RunStatus.FINISHED:
                manifest.status, manifest.stop_reason = RunStatus.STOPPED, f"run {stored.id} did not finish"

        source = _StoredTrials(run, {task.id: task for task in plan.tasks})
        executor = Rescorer(Rig(plan.setup, plan.manifest.id), run, unlike)
        return await execute(plan, source, watcher, executor=executor, on_end=stay_partial)


def _setup(project: Project, stored: Manifest, options: RunOptions, suite: Suite) -> RunSetup:
    """Only the agent's judge is taken from its entry, so its keys and programs need not be there."""
    own = project.agents.get(stored.agent)
    configured = replace(ready_made("noop"), judge=own.judge if own else None)
    setup = build_setup(
        project, configured, options, suite, open_connector(project, "noop", configured, options)
    )
    return replace(setup, agent=replace(setup.agent, name=stored.agent))


def _plan(project: Project, run: RunFile, options: RunOptions) -> tuple[RunPlan, dict[str, str]]:
    stored = run.manifest
    if options.sandbox is None and stored.sandbox == "container":
        options = options.model_copy(update={"sandbox": "container"})
    suite = open_suite(project, options.suite or stored.suite)
    setup = _setup(project, stored, options, suite)
    today = {task.id: task for task in suite.tasks}
    tasks, infos, unlike = [], [], {}
    for info in run.tasks.values():
        found = today.get(info.id)
        task = usable(found, setup) if found else BrokenTask(info.id, suite.folder, ())
        if reason := _why_unlike(info, found):
            unlike[info.id] = reason
        tasks.append(task)
        infos.append(info if reason or isinstance(task, BrokenTask) else task.info)
    fresh = {
        "id": new_run_id(),
        "rescored_from": stored.id,
        "label": options.label or stored.label,
        "judge": setup.judge.model if setup.judge else None,
        "scoring_digest": scoring_digest(setup),
        "suite": suite.name,
        "started_at": time.time(),
        "ended_at": None,
        "stop_reason": None,
        "version": __version__,
    }
    manifest = stored.model_copy(update=fresh)
    path = run_path(project.results_dir, stored.agent, manifest.id)
    return RunPlan(project, options, suite, tasks, setup, manifest, path, task_infos=infos), unlike


def _why_unlike(then: TaskInfo, now: Task | BrokenTask | None) -> str | None:
    if now is None:
        return "the suite no longer has this task"
    if isinstance(now, BrokenTask):
        return None
    if now.machine:
        return "the task's work was in its container, which is not kept"
    if not then.digest:
        return "the task did not load in that run, so the agent never tried it"
    if then.fixtures_digest != now.fixtures_digest:
        return "the task's fixtures have changed"
    return "the task's prompts have changed" if then.prompts_digest != now.prompts_digest else None
