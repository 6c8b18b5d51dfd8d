"""Runs a plan's trials and stores them in its run file."""

import asyncio
import contextlib
import importlib.util
import os
import resource
import time
from collections.abc import Callable
from dataclasses import replace

from agentgauge.connectors import BUILT_IN
from agentgauge.connectors.served import GATEWAY_ADVICE
from agentgauge.llm.endpoint import keys_optional
from agentgauge.model.budget import Budget
from agentgauge.model.errors import UsageError
from agentgauge.model.gate import GateEstimate
from agentgauge.model.reason import Reason
from agentgauge.model.run import Manifest, RunStatus
from agentgauge.model.schedule import TrialRequest, TrialSource
from agentgauge.model.trial import Trial
from agentgauge.planning.plan import RunPlan
from agentgauge.planning.replaying import ReplayingExecutor, with_start_up
from agentgauge.runner.results import RunResult
from agentgauge.runner.scheduler import FixedRequests, Scheduler
from agentgauge.runner.stale_replays import LiveIfStale
from agentgauge.sandbox.grants import exposed_since, find_own_files
from agentgauge.store.reader import RunFile
from agentgauge.store.writer import RunWriter, StoreError
from agentgauge.support.output import listed
from agentgauge.support.pacing import in_thread
from agentgauge.support.plugins import CONNECTORS
from agentgauge.support.product_variables import product_setting, product_variable
from agentgauge.trial.executor import LocalExecutor
from agentgauge.trial.setup import Executor

_FILES_A_TRIAL = 8
_MOST_WORKERS = 4  # one process stores what all of them do
_FEWEST_TRIALS_TO_SPREAD = 500


class Watcher:
    """Follows a run, and can interrupt it. Its methods are called on the event loop, so must be quick."""

    def __init__(self) -> None:
        self.interrupt = asyncio.Event()
        """Set it to end the run now. What has finished is kept and reported, and can be resumed."""

    def estimated(self, estimate: GateEstimate) -> None:
        """A gate is about to start."""

    def started(self, plan: RunPlan, done: int) -> None:
        """The run file exists, and holds `done` trials that need not run again."""

    def trial_ended(self, trial: Trial) -> None:
        """The trial is stored."""

    def ended(self, result: RunResult) -> None:
        """The reports are written."""

    def warn(self, message: str) -> None:
        """Something went wrong that does not change the result."""

    def error(self, message: str) -> None:
        """A file that was asked for could not be written. The result stands."""
        self.warn(message)


Publish = Callable[[RunPlan, RunResult], RunResult]
"""Writes the reports of a stored run, and returns the result with their location."""


async def open_executor(plan: RunPlan) -> Executor:
    options = plan.options
    if options.replay:
        setup = with_start_up(plan.setup, plan.project.path(options.replay), offline=options.offline)
        plan = replace(plan, scoring=setup)
    with keys_optional(options.offline):
        executor = await _executor_for(plan)
    if options.replay:
        path, version = plan.project.path(options.replay), plan.manifest.agent_version
        return ReplayingExecutor(executor, path, offline=options.offline, agent_version=version)
    return executor


async def _executor_for(plan: RunPlan) -> Executor:
    if not plan.options.ray:
        return await _on_this_machine(plan)
    if importlib.util.find_spec("ray") is None:
        raise UsageError("--ray needs the ray extra: pip install 'agentgauge[ray]' (in a checkout, '.[ray]')")
    from agentgauge.cluster.driver import RayExecutor

    return await RayExecutor.open(plan.options.ray, plan.setup, plan.manifest.id)


async def _on_this_machine(plan: RunPlan) -> Executor:
    setup, manifest = plan.setup, plan.manifest
    here = LocalExecutor(setup, manifest.id)
    chosen = product_setting("WORKERS")
    if chosen and not chosen.isdecimal():
        raise UsageError(f"{product_variable('WORKERS')} should be a whole number, not {chosen!r}")
    most = int(chosen) if chosen else min((os.cpu_count() or 1) - 1, _MOST_WORKERS)
    most = min(most, plan.options.concurrency - 1)
    if not most or (not chosen and manifest.planned < _FEWEST_TRIALS_TO_SPREAD) or _shares_state(plan):
        return here
    from agentgauge.cluster.local_workers import SpreadingExecutor

    spreading = SpreadingExecutor(here, manifest.id, manifest.planned, most)
    if chosen:
        await spreading.start_all()
    return spreading


def _shares_state(plan: RunPlan) -> bool:
    """Whether the trials share something that only one process can keep exact, or users' code that may."""
    setup, agent = plan.setup, plan.setup.agent
    limits = plan.options.budget_usd is not None or setup.requests_per_minute
    is_service = agent.server or (setup.is_remote and not CONNECTORS.find(agent.connector).uses_tape)
    places = is_service or agent.http is not None or setup.keep or setup.sandbox.kind == "container"
    return bool(limits or places or setup.hooks or setup.evaluators or agent.connector not in BUILT_IN)


def _planned_trials(plan: RunPlan, watcher: Watcher) -> TrialSource:
    options = plan.options
    # The whole suite runs before it is repeated, so that a run cut short still covers it.
    repeats = range(1, options.repeat + 1)
    source = FixedRequests(TrialRequest(task, number) for number in repeats for task in plan.tasks)
    if not options.replay:
        return source
    tasks, replayed = {task.id: task for task in plan.tasks}, plan.project.path(options.replay)
    return LiveIfStale(source, tasks, replayed, watcher.warn, offline=options.offline)


async def execute(
    plan: RunPlan,
    source: TrialSource | None = None,
    watcher: Watcher | None = None,
    *,
    executor: Executor | None = None,
    spent_usd: float = 0.0,
    on_end: Callable[[Manifest], None] | None = None,
    publish: Publish | None = None,
) -> RunResult:
    """Run what the source asks for, by default every task `repeat` times.

    `on_end` may add to the manifest before it is stored.
    """
    watcher = watcher or Watcher()
    source = source or _planned_trials(plan, watcher)
    _allow_open_files(plan.options.concurrency)
    executor = executor or await open_executor(plan)
    manifest = plan.manifest
    manifest.protections = list(executor.protections)
    # Taken first: a run that is still going elsewhere must not have its sandboxes cleared.
    writer = (
        RunWriter(plan.path)
        if plan.resumed
        else RunWriter.create(plan.path, manifest, plan.task_infos or (task.info for task in plan.tasks))
    )
    try:
        manifest.status = RunStatus.RUNNING
        scheduler = Scheduler(executor, source, writer, plan.options.concurrency, watcher.trial_ended)
        writer.commit_every_sec = 0.25 if manifest.recorded and not manifest.judge else 0.0
        scheduler.replaying = manifest.rescored_from is not None
        if plan.options.budget_usd is not None:
            scheduler.budget = Budget(plan.options.budget_usd, manifest.scripted, spent_usd)
            scheduler.budget.judge_only = manifest.recorded is not None
        writer.update(manifest)
        if plan.agent_parts:
            writer.add_agent_parts(plan.agent_parts, first=True)
        watcher.started(
            plan, await in_thread(lambda: _load_stored_trials(plan, scheduler)) if plan.resumed else 0
        )
        await _schedule(scheduler, manifest, watcher.interrupt)
    except StoreError as error:
        manifest.status, manifest.stop_reason = RunStatus.STOPPED, str(error)
    finally:
        if manifest.status is RunStatus.RUNNING:
            manifest.status = RunStatus.INTERRUPTED
        try:
            await executor.close()
            if plan.agent_parts and (warning := await in_thread(lambda: _recheck_agent_files(plan, writer))):
                watcher.warn(warning)
            if plan.agent_parts and plan.setup.is_remote and plan.setup.gateway:
                await in_thread(lambda: _require_gateway_use(plan))
            if on_end:
                on_end(manifest)
        finally:
            result = await in_thread(lambda: _finish(plan, writer, publish))
    watcher.ended(result)
    for failure in result.write_errors:
        watcher.error(str(failure))
    return result


def _allow_open_files(concurrency: int) -> None:
    """The usual soft limit of 1,024 would turn a few hundred trials at once into faults."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_A_TRIAL * (concurrency + 16)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def _load_stored_trials(plan: RunPlan, scheduler: Scheduler) -> int:
    done = 0
    with RunFile(plan.path) as run:
        if budget := scheduler.budget:
            summary = run.summary
            budget.spent_usd += (
                summary.usage.judge.cost_usd or 0.0 if budget.judge_only else summary.spent_usd
            )
        for trial in run.trials():
            # To judge a recorded conversation again gives its agent no second chance.
            if trial.owed or (plan.manifest.recorded and trial.judge_fault):
                scheduler.attempts_before[trial.task, trial.repeat] = trial.attempt
            else:
                scheduler.source.report(trial)
                done += 1
    return done


async def _schedule(scheduler: Scheduler, manifest: Manifest, interrupt: asyncio.Event) -> None:
    running, interrupted = asyncio.create_task(scheduler.run()), asyncio.create_task(interrupt.wait())
    try:
        while not (running.done() or interrupted.done()):
            await asyncio.wait([running, interrupted], timeout=0.25, return_when=asyncio.FIRST_COMPLETED)
            if scheduler.writer.stop_requested:
                interrupt.set()
    finally:
        interrupted.cancel()
        running.cancel()
        await asyncio.wait([running])
    if not running.cancelled():
        manifest.stop_reason = running.result()
        manifest.status = RunStatus.STOPPED if manifest.stop_reason else RunStatus.FINISHED


def _recheck_agent_files(plan: RunPlan, writer: RunWriter) -> str | None:
    """Check whether the agent's files changed during the run. Returns a warning if they did."""
    manifest, sandbox = plan.manifest, plan.setup.sandbox
    agent = plan.setup.agent
    if parts := CONNECTORS.find(agent.connector).fingerprint(agent, sandbox).parts:
        # A function's bound arguments may change as it works, which must not prevent a resume.
        with contextlib.suppress(StoreError):
            writer.add_agent_parts(plan.agent_parts | parts)
    before = sandbox.own_files
    if not (before and before.roots) or plan.options.ray:
        return None
    now = find_own_files(sandbox)
    if sandbox.kind == "native" and (exposed := exposed_since(before, now)):
        manifest.status = RunStatus.STOPPED
        manifest.stop_reason = Reason(
            "answers appeared where the agent could read them: {exposed}", exposed=listed(exposed)
        )
    edited = [path for path, digest in before.digests.items() if now.digests.get(path) != digest]
    if not edited:
        return None
    manifest.agent_version = None
    names = listed([os.path.relpath(path, sandbox.project_root) for path in edited])
    return f"the agent's files changed during the run, so its trials may be of two versions: {names}"


def _require_gateway_use(plan: RunPlan) -> None:
    """A service that ignores its `gateway` has no trace, budget, `--model` or replay, whatever was asked."""
    with RunFile(plan.path) as run:
        summary = run.summary
    if plan.manifest.status is RunStatus.FINISHED and summary.gateway_unused == summary.counted > 0:
        plan.manifest.status = RunStatus.STOPPED
        plan.manifest.stop_reason = Reason(
            "the service never used the gateway; {advice}", advice=GATEWAY_ADVICE
        )


def _finish(plan: RunPlan, writer: RunWriter, publish: Publish | None) -> RunResult:
    manifest = plan.manifest
    manifest.ended_at = time.time()
    try:
        try:
            writer.update(manifest)
        finally:
            writer.close()
        with RunFile(plan.path) as run:
            result = RunResult(plan.path, manifest, run.summary)
    except (StoreError, OSError) as error:
        cause = manifest.stop_reason or error
        resume = f"agentgauge {manifest.resumed_by} --resume {manifest.id}"
        advice = (
            f"\nFinished trials are safe. Once it can be written: {resume}" if manifest.resumed_by else ""
        )
        raise StoreError(f"{cause}{advice}") from None
    return publish(plan, result) if publish else result
