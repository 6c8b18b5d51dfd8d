"""Asks the judge again about stored trials, to see how often it contradicts itself."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from agentgauge.config.project import Project
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.options import RunOptions
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Task
from agentgauge.model.trial import Trial
from agentgauge.runner.rescoring import Rescorer, plan_rescore
from agentgauge.stats.agreement import Proportion, proportion
from agentgauge.store.reader import RunFile


class TrialName(Recorded):
    task: str
    repeat: int


class Consistency(Recorded):
    """What the judge said when it was asked the same again."""

    asked: int
    """Trials on which it ruled a second time."""
    contradictions: int
    contradiction_rate: Proportion | None
    contradicted: list[TrialName]
    not_asked: int
    """Judged trials whose task has changed since, or on which the judge failed this time."""
    cost_usd: float


def _rulings(trial: Trial) -> dict[str, bool]:
    return {check.id: check.passed for check in trial.dimensions.outcome.checks if check.judged}


async def ask_again(
    project: Project, run: RunFile, trials: Sequence[Trial], options: RunOptions
) -> Consistency:
    """Stores nothing. `options` may name the judge, which must be the run's own."""
    stored = run.manifest
    judged = [trial for trial in trials if _rulings(trial)]
    if not judged:
        raise UsageError("no labelled trial has an answer_judged check, so there is nothing to ask again")
    options = RunOptions.of(judge=stored.options.judge).overridden_by(options)
    plan, unlike = plan_rescore(project, run, options)
    if plan.manifest.judge != stored.judge:
        raise UsageError(
            f"the run was judged by {stored.judge}; name that judge with --judge. "
            "To try another one, rescore the run with it and calibrate the result"
        )
    unchanged = {
        task.id: replace(task, grade_process=False)
        for task in plan.tasks
        if isinstance(task, Task) and run.tasks[task.id].digest in (task.digest, *task.former_digests)
    }
    rescorer = Rescorer(plan, run, unlike)
    waiting = (trial for trial in judged if trial.task in unchanged)
    pairs: list[tuple[Trial, Trial]] = []

    async def work() -> None:
        for trial in waiting:
            record = await rescorer.run(TrialRequest(unchanged[trial.task], trial.repeat, trial.attempt))
            if record.stops_run:
                raise UsageError(record.trial.judge_fault or record.trial.detail)
            if not record.trial.not_rescored:
                pairs.append((trial, record.trial))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(options.concurrency):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    finally:
        await rescorer.close()
    ruled = [
        (old, new)
        for old, new in pairs
        if not new.judge_fault and _rulings(new).keys() == _rulings(old).keys()
    ]
    changed = sorted((old.task, old.repeat) for old, new in ruled if _rulings(old) != _rulings(new))
    return Consistency(
        asked=len(ruled),
        contradictions=len(changed),
        contradiction_rate=proportion(len(changed), len(ruled)),
        contradicted=[TrialName(task=task, repeat=repeat) for task, repeat in changed],
        not_asked=len(judged) - len(ruled),
        cost_usd=sum(new.usage.judge.cost_usd or 0.0 for _, new in pairs),
    )
