"""Finds the reply that doomed a trial, by replaying it up to a request and asking the model from there."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic_core import to_json

from agentgauge.config.project import Project
from agentgauge.llm.dialects import dialect_at
from agentgauge.llm.reply_reader import recorded_steps
from agentgauge.model.budget import Budget
from agentgauge.model.errors import UsageError
from agentgauge.model.explanation import ForkCount, StepFinding
from agentgauge.model.options import RunOptions
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Exchange, Recording, ReplaySource
from agentgauge.model.replay import Divergence
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Task
from agentgauge.model.text import clip
from agentgauge.model.trace import Step, StepKind
from agentgauge.model.trial import Trial, TrialArtifacts, TrialRecord
from agentgauge.planning.plan import RunPlan, plan_run
from agentgauge.planning.replaying import with_start_up
from agentgauge.planning.versions import changed_parts
from agentgauge.replay.recorded_run import RecordedRun
from agentgauge.replay.requests import model_requests
from agentgauge.stats.change_point import MOST_TRIALS, StepSearch
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support.formatting import dollars
from agentgauge.support.output import listed, nearest
from agentgauge.trial.executor import LocalExecutor

_USUAL_TRIALS = 10
_MOST_ERRORS = 3
_SHOWN_CHARS = 2000
_KEPT_OPTIONS = ("suite", "timeout", "model", "vars", "provider", "judge", "inject", "user_model", "sandbox")


class _Stopped(Exception):
    """The search cannot go on. The message says why."""


def failed_trial(run: RunFile, task: str, repeat: int | None) -> Trial:
    """That repeat, or else the first that failed."""
    if run.task(task) is None:
        raise UsageError(f"run {run.manifest.id} has no task {task!r}; {nearest(task, run.tasks)}")
    for trial in run.trials(TrialQuery(task=task, standing="not_passed")):
        if trial.counted and repeat in (None, trial.repeat):
            return trial
    raise UsageError(f"{task} has no failed trial" + (f" with the repeat {repeat}" if repeat else ""))


def _plan(project: Project, run: RunFile, task: str, budget_usd: float | None) -> RunPlan:
    kept = {name: value for name, value in run.manifest.options.given.items() if name in _KEPT_OPTIONS}
    options = RunOptions.of(**kept, tasks=[task], hidden=[str(run.path)], budget_usd=budget_usd)
    return plan_run(project, run.manifest.agent, options)


def estimate(trial: Trial) -> float | None:
    """What a search usually costs, in dollars."""
    return None if trial.usage.agent.cost_usd is None else _USUAL_TRIALS * trial.usage.known_cost_usd


async def find_step(
    project: Project,
    run: RunFile,
    trial: Trial,
    budget_usd: float | None,
    say: Callable[[str], None],
    is_cancelled: Callable[[], bool] = lambda: False,
) -> StepFinding:
    """Forks go straight to an executor, so no run file, history or baseline ever holds one."""
    recording, variation = await RecordedRun(run).read(trial.task, trial.repeat)
    if not (recording and (requests := model_requests(recording))):
        raise UsageError("the trial has no recorded model requests to fork; give the agent a `gateway`")
    plan = _plan(project, run, trial.task, budget_usd)
    found = StepFinding(task=trial.task, repeat=trial.repeat, requests=len(requests))
    found.changed_parts = changed_parts(run.agent_parts(), plan.agent_parts)
    task = next(each for each in plan.tasks if each.id == trial.task)
    if not isinstance(task, Task) or run.tasks[task.id].digests.isdisjoint(task.info.digests):
        found.result, found.conclusion = "changed", Reason("the task has changed since the run")
        return found
    if plan.manifest.injection != run.manifest.injection:
        found.result, found.conclusion = (
            "changed",
            Reason("the wordings of --inject have changed since the run"),
        )
        return found
    cost = estimate(trial)
    if cost is None and budget_usd is not None:
        raise UsageError(
            "--budget-usd cannot be held: the trial's cost is unknown; see `prices` in config/app.yaml"
        )
    bill = "an unknown price" if cost is None else dollars(cost)
    say(
        f"Estimate: {_USUAL_TRIALS * len(requests)} live requests, for {bill}. "
        f"It gives up after about {MOST_TRIALS * len(requests)}."
    )
    executor = LocalExecutor(with_start_up(plan.setup, run.path, offline=False), plan.manifest.id)
    budget = None if budget_usd is None else Budget(budget_usd, agent_is_free=False)
    request = TrialRequest(replace(task, grade_process=False), trial.repeat, budget=budget)
    source = ReplaySource(recording, False, variation, is_same_agent=True)
    forks = _Forks(executor, request, source, found, (cost or 0) / _USUAL_TRIALS)
    try:
        await forks.search(_ending(trial, run.remains(trial)), say, is_cancelled)
    except _Stopped as stopped:
        found.conclusion = str(stopped)
    finally:
        await executor.close()
    if number := found.decisive_request:
        found.reply = _shown(_reply_steps(requests[number - 1]))
        found.step = _step_of(requests[:number], list(run.steps(trial)))
    return found


class _Forks:
    def __init__(
        self,
        executor: LocalExecutor,
        request: TrialRequest,
        source: ReplaySource,
        found: StepFinding,
        trial_usd: float,
    ) -> None:
        self._executor, self._request, self._source = executor, request, source
        self._found, self._trial_usd = found, trial_usd
        self._attempts = 0

    async def search(
        self, ending: object, say: Callable[[str], None], is_cancelled: Callable[[], bool]
    ) -> None:
        """`ending` is the recorded trial's."""
        found = self._found
        search = StepSearch(found.requests)
        passing: dict[int, str] = {}  # by the replies kept, the next reply of a fork that passed
        kept: int | None = found.requests  # free, and shows whether the agent still does what was recorded
        while kept is not None:
            if is_cancelled():
                raise _Stopped(Reason("the search was cancelled"))
            record = await self._counted_fork(kept)
            search.add(kept, passed := record.trial.failure is None)
            say(f"  {kept} of {found.requests} replies kept: {'passed' if passed else 'failed'}")
            is_first = len(search.results) == 1
            if is_first and found.changed_parts and _ending(record.trial, record.remains) != ending:
                raise self._changed(
                    Reason("the agent has changed ({parts}), and the same replies end otherwise")
                )
            if is_first and passed:
                found.result = "no_single_step"
                raise _Stopped(Reason("the same replies pass now, so the cause lay outside the model"))
            if passed and record.recording and (redrawn := self._redrawn(record.recording, kept)):
                passing.setdefault(kept, _shown(_reply_steps(redrawn)))
            found.forks = [
                _count((each for each in search.results if each[0] == n), n)
                for n in sorted(dict(search.results))
            ]
            kept = search.next_fork()
        self._conclude(search, passing)

    def _redrawn(self, fork: Recording, kept: int) -> Exchange | None:
        """The fork's copy of the first request that it did not keep. Parallel ones come in any order."""
        recording, asked = self._source.recording, model_requests(fork)
        assert recording
        sent = [recording.request(each).messages for each in model_requests(recording)[: kept + 1]]
        same = [each for each in asked if fork.request(each).messages in sent[kept:]]
        return next(iter(same[sent.count(sent[-1]) - 1 :] or asked[kept:]), None)

    def _conclude(self, search: StepSearch, passing: dict[int, str]) -> None:
        found, answer = self._found, search.answer
        if isinstance(answer, int):
            found.result, found.decisive_request = "found", answer
            found.before = before = _count(each for each in search.results if each[0] < answer)
            found.after = after = _count(each for each in search.results if each[0] >= answer)
            found.passing_reply = passing.get(answer - 1, "")
            counts = {"a": before.passed, "b": before.trials, "c": after.passed, "d": after.trials}
            found.conclusion = Reason(
                "before request {n}, {a} of {b} forks pass; after it, {c} of {d}", n=answer, **counts
            )
        elif answer == "never_passes" and found.changed_parts:
            raise self._changed(Reason("the agent has changed ({parts}), and no fork passes"))
        elif answer == "never_passes":
            found.result = answer
            found.conclusion = Reason("the task never passes: all {n} forks failed", n=len(search.results))
        elif answer:
            found.result = answer
            found.conclusion = Reason("no single step decides: the chance to pass does not drop at one reply")
        else:
            found.conclusion = Reason("no single step stood out within the search's limit")

    async def _counted_fork(self, kept: int) -> TrialRecord:
        for _ in range(_MOST_ERRORS):
            record = await self._fork(kept)
            if record.trial.counted or record.stops_run:
                break
        if not record.trial.counted:
            raise _Stopped(Reason("a fork could not be run: {cause}", cause=record.trial.detail))
        return record

    async def _fork(self, kept: int) -> TrialRecord:
        found, budget = self._found, self._request.budget
        # Later requests are longer, so a fork pays more than its share of them.
        expected = self._trial_usd * (1 - (kept / found.requests) ** 2)
        if budget and budget.spent_usd + expected > budget.limit_usd:
            raise _Stopped(Reason("the budget would not cover another fork"))
        self._attempts += 1
        request = replace(self._request, attempt=self._attempts, replay=self._cut_after(kept))
        record = await self._executor.run(request)
        trial = record.trial
        if budget:
            budget.charge(trial)
        is_priced = found.cost_usd is not None and (
            trial.usage.agent.cost_usd is not None or not trial.counted
        )
        found.cost_usd = (found.cost_usd or 0.0) + trial.spent_usd if is_priced else None
        if replay := trial.replay:
            found.live_requests += replay.live_requests
            divergence = replay.divergence
            if divergence and divergence.reason in ("stored_state", "not_continued"):
                raise _Stopped(Reason("the provider keeps the conversation's state, so it cannot be forked"))
            is_early = replay.replayed_requests < kept or kept == found.requests
            if divergence and is_early and (trial.counted or self._attempts == 1):
                found.divergence = divergence
                raise self._diverged(divergence)
        return record

    def _diverged(self, divergence: Divergence) -> _Stopped:
        number = divergence.request
        if divergence.of_tool:
            self._found.result = "changed" if self._found.changed_parts else "undecided"
            return _Stopped(Reason("the tools' HTTP request {number} is not in the recording", number=number))
        if self._found.changed_parts:
            return self._changed(Reason("the agent has changed ({parts}), and request {n} differs"), n=number)
        return _Stopped(
            Reason(
                "request {n} cannot be replayed: the agent's inputs or the order of its requests vary",
                n=number,
            )
        )

    def _changed(self, reason: Reason, **values: int) -> _Stopped:
        self._found.result = "changed"
        return _Stopped(Reason(reason.code, parts=listed(self._found.changed_parts, 5, str), **values))

    def _cut_after(self, kept: int) -> ReplaySource:
        recording = self._source.recording
        assert recording
        if not (later := model_requests(recording)[kept:]):
            return self._source._replace(offline=self._attempts == 1)
        end = recording.exchanges.index(later[0])
        exchanges = [each for n, each in enumerate(recording.exchanges) if n < end or each.asker == "judge"]
        cut = replace(recording, exchanges=exchanges, timed_out_at=None)
        return self._source._replace(recording=cut, is_fork=True)


def _ending(trial: Trial, remains: TrialArtifacts) -> object:
    checks = [check.id for check in trial.dimensions.outcome.checks if check.costs_the_pass]
    return (
        trial.failure,
        checks,
        [answer.replace(remains.workspace or "\0", "") for answer in remains.answers],
    )


def _count(results: Iterable[tuple[int, bool]], kept: int | None = None) -> ForkCount:
    passes = [passed for _, passed in results]
    return ForkCount(kept=kept, passed=sum(passes), trials=len(passes))


def _reply_steps(exchange: Exchange) -> list[Step]:
    """What the model said and called."""
    steps = recorded_steps(exchange.reply, dialect) if (dialect := dialect_at(exchange.path)) else []
    return [step for step in steps if step.kind is not StepKind.REASONING]


def _text(step: Step) -> str:
    return (
        f"{step.tool} {to_json(step.input).decode()}"
        if step.kind is StepKind.TOOL_CALL
        else step.content.strip()
    )


def _shown(steps: Sequence[Step]) -> str:
    return clip("\n".join(filter(None, map(_text, steps))), _SHOWN_CHARS)


def _step_of(requests: Sequence[Exchange], trace: Sequence[Step]) -> int | None:
    """The number of the step that shows the end of the last request's reply."""
    texts = ["" if step.kind is StepKind.TOOL_RESULT else _text(step) for step in trace]
    place, is_found = 0, False
    for exchange in requests:
        is_found = False
        for text in filter(None, map(_text, _reply_steps(exchange))):
            with suppress(ValueError):  # parallel requests may be answered in another order
                place, is_found = texts.index(text, 0 if texts.count(text) == 1 else place) + 1, True
    return place if is_found else None
