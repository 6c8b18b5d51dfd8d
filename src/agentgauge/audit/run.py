"""Audits a suite. Its trials go through the ordinary runner, and leave nothing among the results."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from agentgauge.audit.results import AuditReport, ProbeResult
from agentgauge.audit.source import AuditSource
from agentgauge.config.agents import ready_made
from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.model.options import RunOptions
from agentgauge.model.run import RunStatus
from agentgauge.model.task import Task
from agentgauge.planning.plan import RunPlan, open_suite, plan_run
from agentgauge.runner.execution import Watcher, execute, open_executor
from agentgauge.support.temporary import TemporaryFolder
from agentgauge.tasks.selection import select

REFERENCE_RUNS = 3


def plan_audit(project: Project, options: RunOptions) -> RunPlan:
    """`options.repeat` is how often the reference must pass. A judge is used only for judged checks."""
    repeat = options.repeat if "repeat" in options.model_fields_set else REFERENCE_RUNS
    options = options.model_copy(update={"repeat": repeat, "dry_run": False})
    suite = open_suite(project, options.suite)
    chosen = [task for task in select(suite, options.tasks, options.tags) if isinstance(task, Task)]
    judged = {task.id: task for task in chosen if any(check.needs_judge for check in task.checks)}
    if not judged and options.judge is None:
        options = options.model_copy(update={"judge": "none"})
    # A project's only agent is the one that a run would take, and so is its judge.
    own = next(iter(project.agents.values())).judge if len(project.agents) == 1 else None
    plan = plan_run(project, "reference", options, suite, replace(ready_made("reference"), judge=own))
    # A run refuses a task that needs a judge, whereas its other checks can still be audited.
    return replace(plan, tasks=[judged.get(task.id, task) for task in plan.tasks])


async def audit(
    plan: RunPlan,
    watcher: Watcher | None = None,
    on_task: Callable[[Sequence[ProbeResult]], None] = lambda results: None,
) -> AuditReport:
    """`on_task` is given each task's results as soon as they are known."""
    work_dir = plan.project.work_dir
    try:
        work_dir.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryFolder(".audit-", work_dir)
    except OSError as error:
        raise UsageError(f"{work_dir}: cannot be written: {error.strerror}") from None
    with scratch:
        source = AuditSource(
            plan.tasks,
            plan.options.repeat,
            plan.setup.judge is not None,
            await open_executor(plan),
            scratch.path,
            on_task,
        )
        unpublished = replace(plan, path=scratch.path / "audit.db")
        manifest = (await execute(unpublished, source, watcher, executor=source)).manifest
    stopped = None if manifest.status is RunStatus.FINISHED else manifest.stop_reason or str(manifest.status)
    return source.summarise(plan.suite.name, stopped)
