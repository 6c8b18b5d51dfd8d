"""Makes a run of recorded conversations, with no agent."""

import contextlib
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentgauge import __version__
from agentgauge.config.project import Project
from agentgauge.llm.prices import Prices
from agentgauge.model.errors import Problem, TrialError, UsageError, as_fault
from agentgauge.model.failure import Failure
from agentgauge.model.options import RunOptions
from agentgauge.model.reason import Reason
from agentgauge.model.run import Manifest, RecordedSource, RunStatus
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trace import MAX_STEPS, Usage, trace_too_long
from agentgauge.model.trial import Trial, TrialArtifacts, TrialRecord
from agentgauge.planning.plan import RunPlan
from agentgauge.planning.setup import scoring_digest, scoring_setup
from agentgauge.planning.versions import environment_digest, scoring_parts
from agentgauge.recorded.assessment import WORKSPACE, assess_recorded
from agentgauge.recorded.conversation import Transcript, is_user_prompt
from agentgauge.recorded.index import IndexEntry, TraceIndex
from agentgauge.recorded.tasks import recorded_task, shared_checks, with_prompts_of
from agentgauge.runner.execution import Publish, Watcher, execute
from agentgauge.runner.results import RunResult
from agentgauge.store.locate import all_runs, locate_run, run_path
from agentgauge.store.reader import RunFile
from agentgauge.store.writer import new_run_id
from agentgauge.support.digests import data_digest
from agentgauge.support.output import listed, one_line
from agentgauge.tasks.suite import Suite, suite_name
from agentgauge.trial.assessment import Assessment
from agentgauge.trial.context import ScoringContext
from agentgauge.trial.records import Effort, build_trial, unplayed
from agentgauge.trial.redaction import redact

CONNECTOR = "recorded"
OPTIONS = (
    "judge", "budget_usd", "concurrency", "sandbox", "label", "history", "junit", "otlp", "fail_under", "lang"
)  # fmt: skip
"""Those of a run's options that apply without an agent."""
_TITLE_LENGTH = 60


class TraceScorer:
    """The plan of such a run, and its source and executor, which read one conversation at a time.

    Raises `UsageError` where the files, the checks or the judge cannot be used.
    """

    protections: Sequence[str] = ()

    def __init__(self, project: Project, name: str, source: RecordedSource, options: RunOptions) -> None:
        if not name.isprintable() or "/" in name or name[:1] in ("", "."):
            raise UsageError(f"{name!r} cannot be the name of a folder of results")
        paths = [project.path(file) for file in source.files]
        suite = Suite(listed([suite_name(path, project.root) for path in paths], 3, str), paths[0], [])
        setup = scoring_setup(project, options, suite, project.agents.get(name))
        if options.budget_usd and setup.judge and not Prices(setup.prices).knows(setup.judge.model):
            cause = f"the price of {setup.judge.model!r} is unknown"
            raise UsageError(f"--budget-usd cannot be held: {cause}; see `prices` in config/app.yaml")
        self._shared = shared_checks(project, source, has_judge=setup.judge is not None)
        self._index = index = TraceIndex(paths)
        if not (found := len(index)):
            raise UsageError(" ".join([f"there is no conversation in {suite.name}.", *index.notes]))
        if source.sample:
            index.keep_sample(source.sample)
        if (
            self._shared.checks
            and not index.has_rows
            and not any(c.earns_credit for c in self._shared.checks)
        ):
            cause = 'no check can earn credit; add one that is not a guard, or write "guard": false'
            raise UsageError(f"{source.checks_file}: {cause}")
        known = {"checks": self._shared.entries, "found": found, "digest": index.digest + self._shared.digest}
        manifest = Manifest(
            id=new_run_id(),
            agent=name,
            connector=CONNECTOR,
            label=options.label,
            sandbox=setup.sandbox.kind,
            judge=setup.judge.model if setup.judge else None,
            project_name=project.app.project_name,
            suite=suite.name,
            agent_digest="",
            environment_digest=environment_digest(setup.sandbox),
            scoring_digest=scoring_digest(setup),
            scoring_parts=scoring_parts(setup),
            repeat=index.most_repeats,
            planned=len(index),
            started_at=time.time(),
            version=__version__,
            options=options.without("otlp") if "://" in (options.otlp or "") else options,
            recorded=source.model_copy(update=known),
        )
        path = run_path(project.results_dir, name, manifest.id)
        self.plan = RunPlan(project, options, replace(suite, notes=index.notes), [], setup, manifest, path)
        self._done: set[tuple[str, int]] | None = set()  # before this command; None once it has begun
        self._entries = index.entries()
        self._read: dict[tuple[str, int], tuple[Transcript, TrialArtifacts]] = {}

    @classmethod
    def resuming(
        cls, project: Project, path: Path, given: RecordedSource, options: RunOptions
    ) -> "TraceScorer":
        """What `given` and `options` leave out is as the run had it."""
        with RunFile(path) as run:
            stored = run.manifest
        if stored.resumed_by != "score" or not stored.recorded:
            raise UsageError(f"run {stored.id} was not made by `score`")
        source = stored.recorded.model_copy(update={key: value for key, value in given if value})
        scoring = cls(project, stored.agent, source, stored.options.overridden_by(options))
        now = scoring.plan.manifest
        changes = [f"the {part} changed" for part in now.scoring.changes_since(stored.scoring)]
        if now.recorded and (now.recorded.digest, now.planned) != (stored.recorded.digest, stored.planned):
            changes.append("the traces, the checks or the sample changed")
        if changes:
            raise UsageError(f"run {stored.id} cannot be resumed, since {' and '.join(changes)}")
        same = {"id": stored.id, "started_at": stored.started_at, "status": RunStatus.RUNNING}
        manifest = now.model_copy(update={**same, "killed": stored.was_killed and bool(stored.judge)})
        scoring.plan = replace(scoring.plan, manifest=manifest, path=path, resumed=True)
        return scoring

    async def score(self, watcher: Watcher, publish: Publish) -> RunResult:
        plan = self.plan
        with contextlib.closing(self._index):
            self._context = ScoringContext(plan.scoring, plan.manifest.agent, plan.manifest.id)
            return await execute(plan, self, watcher, executor=self, publish=publish)

    def report(self, trial: Trial) -> None:
        if self._done is not None:
            self._done.add((trial.task, trial.repeat))

    def take(self) -> TrialRequest | None:
        if self._done is not None:
            done, self._done = self._done, None
            self._entries = (entry for entry in self._entries if (entry.id, entry.repeat) not in done)
        entry = next(self._entries, None)
        return entry and TrialRequest(self._task(entry), entry.repeat)

    def _task(self, entry: IndexEntry) -> Task | BrokenTask:
        found, setup = self._index.load(entry), self.plan.scoring
        if isinstance(found, Problem):
            return self._broken(entry._replace(path=found.file), found.line, found.cause)
        conversation, own = found
        if len(conversation.steps) > MAX_STEPS:
            return self._broken(entry, entry.line, str(trace_too_long()))
        task = with_prompts_of(
            recorded_task(entry.id, own, self._shared, _asked(entry, conversation)), conversation.steps
        )
        if setup.judge is None and (check := next((each for each in task.checks if each.needs_judge), None)):
            cause = f"a check of type {check.type} needs a judge; choose one with --judge"
            return self._broken(entry, entry.line, cause)
        self._read[entry.id, entry.repeat] = conversation, _artifacts(conversation)
        title = one_line(self._context.redactor.text(task.prompts[0].text), _TITLE_LENGTH)
        return replace(task, title=title, tags=conversation.tags, grade_process=setup.grade_process)

    def _broken(self, entry: IndexEntry, line: int | None, cause: str) -> BrokenTask:
        path = Path(os.path.relpath(entry.path)) if entry.path.is_relative_to(Path.cwd()) else entry.path
        return BrokenTask(entry.id, entry.path, (Problem(path, line, cause),))

    async def run(self, request: TrialRequest) -> TrialRecord:
        task, context = request.task, self._context
        if isinstance(task, BrokenTask):
            record = unplayed(
                request, TrialError(Failure.TASK_ERROR, str(task.problems[0])), context.redactor
            )
        else:
            record = await self._scored(request, task, *self._read.pop((task.id, request.repeat)))
        return await redact(record, context.redactor.for_task(getattr(task, "checks", ()), {}))

    async def _scored(
        self, request: TrialRequest, task: Task, conversation: Transcript, remains: TrialArtifacts
    ) -> TrialRecord:
        context, steps = self._context, conversation.steps
        parts = [context.prices.priced(usage, usage.model) for usage in conversation.usages]
        for step in steps:
            if step.usage:
                step.usage = context.prices.priced(step.usage, step.usage.model)
                parts.append(step.usage)
        remains.models = sorted({part.model for part in parts if part.model})
        usage = sum(parts[1:], parts[0]) if parts else Usage()
        try:
            assessment = await assess_recorded(context, request, task, steps, remains)
        except Exception as error:
            assessment = Assessment(as_fault(error, Failure.INFRA_ERROR, Reason("the sandbox")))
        seconds, started_at = conversation.seconds, conversation.started_at or self.plan.manifest.started_at
        effort = Effort(started_at, seconds, seconds, len(steps), usage)
        trial = build_trial(request, effort, assessment, [], context.redactor)
        return TrialRecord(
            trial, steps, remains, stops_run=bool(assessment.fault and assessment.fault.stops_run)
        )

    async def close(self) -> None:
        await self._context.close()


def plan_scoring(
    project: Project,
    files: Sequence[Path],
    checks: Path | None,
    name: str | None,
    sample: int | None,
    resume: str | None,
    options: RunOptions,
) -> TraceScorer:
    """`resume` is a run, or "" for the latest that `score` made."""
    if missing := next((path for path in (*files, checks) if path and not path.exists()), None):
        raise UsageError(f"{missing} does not exist")
    if sample is not None and (not isinstance(sample, int) or sample < 1):
        raise UsageError("sample should be a whole number, and at least 1")
    named = [suite_name(file.resolve(), project.root) for file in files]
    checks_file = checks and suite_name(checks.resolve(), project.root)
    source = RecordedSource(files=named, checks_file=checks_file, sample=sample)
    if resume is not None:
        path = locate_run(resume, project.results_dir) if resume else _latest_scored(project, name)
        return TraceScorer.resuming(project, path, source, options)
    if not files:
        raise UsageError("name the files to score")
    return TraceScorer(project, "recorded" if name is None else name, source, options)


def _latest_scored(project: Project, name: str | None) -> Path:
    for path in all_runs(project.results_dir):
        with contextlib.suppress(UsageError), RunFile(path) as run:
            if run.manifest.resumed_by == "score" and name in (None, run.manifest.agent):
                return path
    raise UsageError(f"there is no run of `score` to resume in {project.results_dir}")


def _asked(entry: IndexEntry, conversation: Transcript) -> str:
    """A digest of what makes two conversations with one id the same task."""
    prompt = next((step.content for step in conversation.steps if is_user_prompt(step)), "")
    return data_digest(entry.id if entry.names_task else prompt.strip())


def _artifacts(conversation: Transcript) -> TrialArtifacts:
    gap, fault = conversation.gap, conversation.fault
    for number, step in enumerate(conversation.steps, 1):
        if not gap and "unreadable" in (step.model_extra or ()):
            gap = Reason("step {n} of the trace is unreadable", n=number)
    return TrialArtifacts(
        answers=conversation.answers,
        has_trace=conversation.has_trace,
        unseen_calls=gap if conversation.has_trace else Reason("a data set has no trace"),
        workspace=WORKSPACE,
        fault=fault and fault.failure,
        fault_detail=str(fault or ""),
        replies_without_usage=sum(usage.incomplete for usage in conversation.usages),
    )
