"""Plans the remaining trials of an interrupted run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.options import RunOptions
from agentgauge.model.run import Manifest, RunStatus, Sibling, TaskInfo
from agentgauge.planning.plan import RunPlan, plan_run
from agentgauge.planning.versions import CONFIG, changed_parts
from agentgauge.store.liveness import is_live
from agentgauge.store.locate import latest_run, locate_run, read_listing, run_with_id
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support.output import listed, printable

_MOST_NAMED = 10
_OF_THE_AGENT = ("agent_id", "agent_digest", "agent_version", "connector", "model", "provider", "gateway")


def plan_resumes(
    project: Project, run: str | None, agents: Sequence[str], options: RunOptions
) -> list[RunPlan]:
    """Plans for the given run (by default the latest), and for the other runs of the same command."""
    names = ["noop"] if options.dry_run and not run else list(dict.fromkeys(agents))
    results = project.results_dir
    first = plan_resume(project, locate_run(run, results) if run else latest_run(results, names), options)
    own = Sibling(agent=first.manifest.agent, id=first.manifest.id)
    together = first.manifest.together or [own]
    if run and not names:
        return [first]
    plans = []
    for agent in names or dict.fromkeys(each.agent for each in together):
        if siblings := [each for each in together if each.agent == agent]:
            plans += [first if each.id == own.id else _sibling(first, each, options) for each in siblings]
        elif run:
            raise UsageError(f"run {own.id} is of {own.agent}, not {agent}")
        else:
            plans.append(plan_resume(project, latest_run(results, [agent]), options))
    return plans


def _sibling(first: RunPlan, sibling: Sibling, options: RunOptions) -> RunPlan:
    if path := run_with_id(first.project.results_dir, sibling.id):
        return plan_resume(first.project, path, options)
    # It was still queued when the command ended.
    plan = plan_run(first.project, sibling.agent, first.options.overridden_by(sibling.options), first.suite)
    path = plan.path.with_stem(Path(sibling.id).name)
    same = {"id": path.stem, "together": first.manifest.together}
    return replace(plan, manifest=plan.manifest.model_copy(update=same), path=path)


def plan_resume(project: Project, path: Path, options: RunOptions, *, command: str = "run") -> RunPlan:
    """The run keeps its options. Those set in `options` replace them, unless that would change results."""
    with RunFile(path) as run:
        stored, stored_tasks, stored_parts = run.manifest, run.tasks, run.agent_parts()
        is_measured = run.summary.counted > 0
        faults = "\n".join({trial.detail for trial in run.trials(TrialQuery(failure=Failure.INFRA_ERROR))})
    if stored.resumed_by is None:
        raise UsageError(f"run {stored.id} was made by rescore; resume {stored.rescored_from} instead")
    if stored.resumed_by != command:
        whose = "a gate's" if stored.resumed_by == "gate" else "not a gate's"
        raise UsageError(f"run {stored.id} is {whose}; use `agentgauge {stored.resumed_by} --resume`")
    merged = stored.options.overridden_by(options)
    others = _stored(project.results_dir, (each.id for each in stored.together if each.id != stored.id))
    if merged.budget_usd and (going := next(filter(is_live, others), None)):
        raise UsageError(
            f"run {stored.id} shares its budget with {going.stem}; resume it once that has ended"
        )
    plan = plan_run(project, stored.agent, merged)
    if not is_measured:  # no trial counted, so the agent's config may have been fixed since
        stored = stored.model_copy(update={name: getattr(plan.manifest, name) for name in _OF_THE_AGENT})
        stored_parts = []
    changes = _run_changes(stored, plan) + _agent_changes(stored, stored_parts, faults, plan)
    changes += _task_changes(stored_tasks, {task.id: task.info for task in plan.tasks})
    if changes:
        lines = "".join(f"\n  {change}" for change in changes)
        raise UsageError(f"run {stored.id} cannot be resumed, since its trials would not be alike:{lines}")
    running = {"status": RunStatus.RUNNING, "ended_at": None, "stop_reason": None, "queued": False}
    again = {"label": merged.label, "options": plan.manifest.options, "killed": stored.was_killed}
    return replace(plan, manifest=stored.model_copy(update={**running, **again}), path=path, resumed=True)


def spent_by(results_dir: Path, run_ids: Iterable[str]) -> float:
    """What those of the runs that are stored have paid. The runs of one command share its budget."""
    return sum(read_listing(path).summary.spent_usd for path in _stored(results_dir, run_ids))


def _stored(results_dir: Path, run_ids: Iterable[str]) -> Iterable[Path]:
    return filter(None, (run_with_id(results_dir, run_id) for run_id in run_ids))


def _run_changes(stored: Manifest, plan: RunPlan) -> list[str]:
    now = plan.manifest
    values = {
        "model": (stored.model, now.model),
        "--var": (stored.options.variables, plan.options.variables),
        "--replay": (stored.options.replay, now.options.replay),
        "the digest of --inject": (stored.injection, now.injection),
        "judge": (stored.judge, now.judge),
        "sandbox": (stored.sandbox, now.sandbox),
        "repeat": (stored.repeat, now.repeat),
        "timeout": (stored.options.timeout, plan.options.timeout),
    }
    changes = [f"{name} changed from {old} to {new}" for name, (old, new) in values.items() if old != new]
    if stored.environment_digest not in ("", now.environment_digest) and stored.sandbox == now.sandbox:
        changes.append(f"{'image' if now.sandbox == 'container' else 'check_python'} changed")
    scoring = now.scoring.changes_since(stored.scoring)
    if "judge" in scoring and stored.judge == now.judge:
        changes.append("the judge's address, settings or instructions changed")
    if "user" in scoring:
        changes.append(f"the simulated user, then played by {stored.user_model}, changed")
    if "rules" in scoring:
        changes.append("the project's security rules, hooks or evaluators changed")
    return changes


def _agent_changes(stored: Manifest, noted: list[dict[str, str]], faults: str, plan: RunPlan) -> list[str]:
    now = plan.manifest
    # Adding a file whose absence caused errors is a fix, not a new version.
    names = [
        name
        for name in changed_parts(noted, plan.agent_parts)
        if name in noted[0] or str(plan.project.root / name) not in faults
    ]
    changes = []
    if stored.model == now.model and (CONFIG in names if noted else stored.agent_digest != now.agent_digest):
        changes.append(f"the agent config of {stored.agent} changed")
    if files := [name for name in names if name != CONFIG]:
        changes.append(f"the agent changed: {listed(files, _MOST_NAMED, printable)}")
    # A queued run has a version, but no parts yet.
    if not noted and not changes and stored.agent_version not in (None, now.agent_version):
        changes.append("the agent's version changed")
    return changes


def _differ(stored: TaskInfo, now: TaskInfo) -> bool:
    return stored.digest != now.digest and not stored.digests & now.digests


def _task_changes(stored: dict[str, TaskInfo], now: dict[str, TaskInfo]) -> list[str]:
    groups = {
        "changed": [task for task in stored if task in now and _differ(stored[task], now[task])],
        "removed": [task for task in stored if task not in now],
        "added": [task for task in now if task not in stored],
    }
    return [f"tasks {how}: {listed(tasks, _MOST_NAMED, str)}" for how, tasks in groups.items() if tasks]
