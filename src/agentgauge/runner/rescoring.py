"""Scores a stored run again, as a new run, on workspaces rebuilt from its file."""

import contextlib
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from agentgauge import __version__
from agentgauge.config.project import Project
from agentgauge.model.errors import RaisedOnOutput, TrialError, UsageError, as_fault
from agentgauge.model.failure import Failure
from agentgauge.model.options import RunOptions
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Tape
from agentgauge.model.run import Manifest, RunStatus, TaskInfo
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import TrialArtifacts, TrialRecord
from agentgauge.planning.plan import RunPlan, open_suite, usable
from agentgauge.planning.setup import scoring_digest, scoring_setup
from agentgauge.planning.versions import environment_digest, scoring_parts
from agentgauge.recorded.assessment import assess_recorded
from agentgauge.recorded.tasks import shared_checks, stored_tasks, with_prompts_of
from agentgauge.replay.tape import RecordingTape
from agentgauge.runner.execution import Publish, Watcher, execute
from agentgauge.runner.results import RunResult
from agentgauge.runner.scheduler import FixedRequests
from agentgauge.sandbox.workspace.rebuilding import missing_content, rebuild
from agentgauge.store.labels import Label, LabelStore, TrialKey, trial_key
from agentgauge.store.locate import run_path
from agentgauge.store.reader import RunFile
from agentgauge.store.writer import new_run_id
from agentgauge.support.pacing import offload, paced
from agentgauge.tasks.suite import Suite
from agentgauge.trial.assessment import Assessment, assess
from agentgauge.trial.context import ScoringContext
from agentgauge.trial.records import Effort, build_trial
from agentgauge.trial.redaction import redact
from agentgauge.trial.setup import ScoringSetup


async def rescore_run(
    project: Project, path: Path, options: RunOptions, watcher: Watcher, publish: Publish
) -> RunResult:
    with RunFile(path) as run:
        stored = run.manifest
        if stored.status is RunStatus.RUNNING:
            raise UsageError(f"run {stored.id} is still running")
        plan, incompatible = plan_rescore(project, run, options)

        def stay_partial(manifest: Manifest) -> None:
            if manifest.status is RunStatus.FINISHED and stored.status is not RunStatus.FINISHED:
                manifest.status, manifest.stop_reason = (
                    RunStatus.STOPPED,
                    Reason("run {id} did not finish", id=stored.id),
                )

        tasks = {task.id: task for task in plan.tasks}
        source = FixedRequests(
            TrialRequest(tasks[row.task], row.repeat, row.attempt, row.extra) for row in run.rows()
        )
        executor = Rescorer(plan, run, incompatible, LabelStore(project.results_dir, stored.agent).read())
        return await execute(plan, source, watcher, executor=executor, on_end=stay_partial, publish=publish)


def plan_rescore(project: Project, run: RunFile, options: RunOptions) -> tuple[RunPlan, dict[str, str]]:
    """The plan of the new run, and by task id why a task's trials must keep their old scores."""
    stored = run.manifest
    with contextlib.suppress(UsageError):  # the config may have dropped a variable since
        project = project.with_variables(stored.options.variables)
    if options.sandbox is None and stored.sandbox == "container":
        options = options.model_copy(update={"sandbox": "container"})
    suite = (
        Suite(stored.suite, run.path, [])
        if stored.recorded
        else open_suite(project, options.suite or stored.suite)
    )
    setup = scoring_setup(project, options, suite, project.agents.get(stored.agent))
    if stored.recorded:
        shared = shared_checks(project, stored.recorded, has_judge=setup.judge is not None)
        suite = replace(suite, tasks=list(stored_tasks(run, shared)))
        source = stored.recorded.model_copy(update={"checks": shared.entries})
        stored = stored.model_copy(update={"recorded": source})
    today = {task.id: task for task in suite.tasks}
    tasks, infos, incompatible = [], [], {}
    for info in run.tasks.values():
        found = today.get(info.id)
        task = usable(found, setup) if found else BrokenTask(info.id, suite.folder, ())
        if reason := _why_incompatible(info, found):
            incompatible[info.id] = reason
        tasks.append(task)
        infos.append(info if reason or isinstance(task, BrokenTask) else task.info)
    manifest = _new_manifest(stored, setup, suite, options)
    path = run_path(project.results_dir, stored.agent, manifest.id)
    return RunPlan(project, options, suite, tasks, setup, manifest, path, task_infos=infos), incompatible


def _new_manifest(stored: Manifest, setup: ScoringSetup, suite: Suite, options: RunOptions) -> Manifest:
    fresh: dict[str, object] = {
        "id": new_run_id(),
        "rescored_from": stored.id,
        "label": options.label or stored.label,
        "judge": setup.judge.model if setup.judge else None,
        "scoring_digest": scoring_digest(setup),
        "scoring_parts": stored.scoring_parts | scoring_parts(setup),  # the user is not played again
        "environment_digest": environment_digest(setup.sandbox),
        "suite": suite.name,
        "started_at": time.time(),
        "ended_at": None,
        "stop_reason": None,
        "version": __version__,
        # The gate decided on the old scores.
        "gate": stored.gate and stored.gate.model_copy(update={"decision": None, "result": None}),
        "baseline_for": None,
        "together": [],
        "options": stored.options.without("fail_under", "judge").overridden_by(
            RunOptions.of(judge=options.judge)
        ),
    }
    return stored.model_copy(update=fresh)


def _why_incompatible(then: TaskInfo, now: Task | BrokenTask | None) -> str | None:
    """Why the current version of the task cannot score the stored trials."""
    if now is None:
        return Reason("the suite no longer has this task")
    if isinstance(now, BrokenTask):
        return None
    if now.machine:
        return Reason("the task's work was in its container, which is not kept")
    if not then.digest:
        return Reason("the task did not load in that run, so the agent never tried it")
    # An editor's stray file changes the digest of the fixtures, but not that of the task.
    if then.fixtures_digest != now.fixtures_digest and then.digest != now.digest:
        return Reason("the task's fixtures have changed")
    return Reason("the task's prompts have changed") if then.prompts_digest != now.prompts_digest else None


class Rescorer:
    """An executor that scores stored trials without an agent. `incompatible` is from `plan_rescore`."""

    def __init__(
        self,
        plan: RunPlan,
        run: RunFile,
        incompatible: Mapping[str, str],
        labels: Mapping[TrialKey, Label] = {},
    ) -> None:
        self._labels = labels
        self._context = ScoringContext(plan.scoring, plan.manifest.agent, plan.manifest.id)
        self._run, self._unlike, self.protections = run, incompatible, run.manifest.protections
        self._start_up = run.start_up

    async def close(self) -> None:
        await self._context.close()

    async def run(self, request: TrialRequest) -> TrialRecord:
        record, task, redactor = await self._load(request), request.task, self._context.redactor
        if reason := self._unlike.get(task.id) or _why_not_rebuilt(record):
            record.trial.not_rescored = reason
            return record
        kept_at = None
        try:
            if isinstance(task, BrokenTask):
                raise TrialError(Failure.TASK_ERROR, "\n".join(map(str, task.problems)))
            redactor = redactor.for_task(task.checks, record.remains.canaries)
            assessment, kept_at = await self._assess(request, task, record)
        except Exception as error:
            assessment = Assessment(as_fault(error, Failure.INFRA_ERROR, Reason("rebuilding the workspace")))
        outcome, label = assessment.found.get("outcome"), self._labels.get(trial_key(record.trial))
        if label and outcome and outcome.doubt:
            assessment.found["outcome"] = outcome.settled(bool(label.passed))
        notes = record.trial.notes
        effort, replay, server = Effort.of(record.trial), record.trial.replay, record.trial.server
        record.trial = build_trial(request, effort, assessment, record.remains.changes, redactor, kept_at)
        record.trial.server, record.trial.notes = server, notes
        if replay:  # whose judge has now been paid
            saved_usd = replay.saved_usd - replay.judge_saved_usd
            record.trial.replay = replay.model_copy(update={"saved_usd": saved_usd, "judge_saved_usd": 0.0})
        return await redact(record, redactor)

    async def _load(self, request: TrialRequest) -> TrialRecord:
        run = self._run
        trial = run.attempts(request.task.id, request.repeat)[-1]
        remains = run.remains(trial)
        entries = [entry for change in remains.changes for entry in (change.before, change.after) if entry]

        start_up, self._start_up = self._start_up, None  # one record is enough to carry it over

        def load() -> TrialRecord:
            found = {entry.digest: run.content(entry.digest) for entry in entries}
            contents = {digest: content for digest, content in found.items() if content is not None}
            return TrialRecord(
                trial,
                list(run.steps(trial)),
                remains,
                contents,
                recording=run.recording(trial),
                start_up=start_up,
            )

        return await offload(load, sum(entry.size for entry in entries), len(entries) + trial.step_count)

    async def _assess(
        self, request: TrialRequest, task: Task, record: TrialRecord
    ) -> tuple[Assessment, str | None]:
        """The new assessment, and the sandbox's folder where it is kept."""
        context, remains = self._context, record.remains
        if self._run.manifest.recorded:
            task = with_prompts_of(task, record.steps)
            return await assess_recorded(context, request, task, record.steps, remains), None
        fault = TrialError(remains.fault, remains.fault_detail) if remains.fault else None
        if remains.fault is Failure.CHECK_FAILED and record.trial.raised:  # a hook, which does not run again
            fault = RaisedOnOutput(remains.fault_detail, record.trial.raised[-1])
        async with context.stage(request, task) as (_, box):
            contents = _relinked(remains, record.contents, box.workspace)
            await paced(rebuild(box.workspace, remains.changes, contents))
            assessment = await assess(
                context, task, box, record.steps, remains, record.contents, fault, _judge_tape(record)
            )
        return assessment, str(box.root) if context.setup.keep else None


def _judge_tape(record: TrialRecord) -> Tape | None:
    """Keeps the judge's new answers in place of its old ones, for a replay of the new run."""
    if (recording := record.recording) is None:
        return None
    recording.exchanges = [each for each in recording.exchanges if each.asker != "judge"]
    return RecordingTape(recording)


def _why_not_rebuilt(record: TrialRecord) -> str | None:
    """Why the workspace cannot be rebuilt from the stored evidence."""
    remains = record.remains
    if remains.gaps:
        return remains.gaps[0]
    if missing := missing_content(remains.changes, record.contents):
        return Reason("{missing} was not kept", missing=missing[0])
    changes = [change for change in remains.changes if change.by_agent]
    if not any(".git/objects/" in change.path for change in changes):
        return None
    # Relinking a file that the agent committed would make it differ from its commit.
    old = os.fsencode(remains.workspace)
    for change in changes:
        if change.after and change.after.kind == "file" and ".git" not in change.path.split("/"):
            content = record.contents[change.after.digest]
            if old in content and b"\0" not in content:
                return Reason("{path} names the old workspace, and may have been committed", path=change.path)
    return None


def _relinked(remains: TrialArtifacts, contents: Mapping[str, bytes], workspace: Path) -> Mapping[str, bytes]:
    """The contents, with the old workspace's path in links and scripts replaced by the new one."""
    old, new = os.fsencode(remains.workspace), os.fsencode(workspace)
    return {
        digest: content.replace(old, new) if old and b"\0" not in content else content
        for digest, content in contents.items()
    }
