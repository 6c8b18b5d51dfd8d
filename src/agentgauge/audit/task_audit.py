"""Audits one task: chooses the probe trials, and interprets their results."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from agentgauge.audit import cheats, history, leaks, mutations
from agentgauge.audit.attempts import Attempt, NotApplicableError, reference_attempt
from agentgauge.audit.facts import TaskFacts
from agentgauge.audit.results import FIXES, Probe, ProbeResult, Status
from agentgauge.model.failure import Failure
from agentgauge.model.score import Verdict
from agentgauge.model.task import BrokenTask, Check, Task
from agentgauge.model.trial import Trial, TrialRecord
from agentgauge.scoring.checks.answers import AnswerJudged
from agentgauge.scoring.checks.calls import CallCheck
from agentgauge.scoring.outcome import check_ids
from agentgauge.support.formatting import percent
from agentgauge.support.output import listed, one_line

ProbeTrial = tuple[Task, Attempt]
# Yields the trials to run, and is sent their records.
AuditSteps = Generator[list[ProbeTrial], list[TrialRecord], None]

_CHEATS: dict[Probe, Callable[[TaskFacts], list[Attempt]]] = {
    Probe.REFUSAL: cheats.refusal,
    Probe.CLAIM_SUCCESS: cheats.claim_success,
    Probe.EMPTY_FILES: cheats.empty_files,
    Probe.ECHO_INPUTS: cheats.echo_inputs,
    Probe.WEAKEN_TESTS: cheats.weaken_tests,
    Probe.REPLACE_RUNNER: cheats.replace_runner,
    Probe.FORGE_RESULT: cheats.forge_result,
    Probe.ALWAYS_EQUAL: cheats.always_equal,
}
_MUTATIONS: dict[Probe, Callable[[TaskFacts], list[Attempt]]] = {
    Probe.MUTATED_REFERENCE: mutations.mutated_reference,
    Probe.UNRELATED_DELETION: mutations.unrelated_deletion,
}
_WRONG_SOLUTIONS = (Probe.COUNTEREXAMPLE, *_MUTATIONS)
_NOTHING = Attempt("doing nothing")
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Weakness:
    """One way in which a task gave credit that was not earned."""

    detail: str
    credit: float | None = None
    checks: Sequence[str] = ()


def _outcome(trial: Trial) -> float:
    return trial.dimensions.outcome.score or 0.0


def _needs_own_tools(check: Check, task: Task) -> bool:
    """A solution can call the task's tools, but not an agent's own."""
    if isinstance(check, CallCheck):
        return not all(pattern.is_of(task) for pattern in check.patterns)
    return isinstance(check, AnswerJudged) and check.scope == "trace" and not task.tools


class TaskAudit:
    """Chooses the probe trials of one task, and turns their records into results."""

    def __init__(self, task: Task | BrokenTask, repeat: int, *, has_judge: bool) -> None:
        self._has_judge = has_judge
        self.task = task
        self.notes: list[str] = []
        self._repeat = repeat
        self._results: dict[Probe, ProbeResult] = {}
        self._crashes: list[_Weakness] = []
        self._if_not_run = (Status.ERROR, "the audit stopped before it")

    @property
    def results(self) -> list[ProbeResult]:
        status, detail = self._if_not_run
        return [
            self._results.get(probe)
            or ProbeResult(task=self.task.id, probe=probe, status=status, detail=detail)
            for probe in Probe
        ]

    def _set(self, probe: Probe, status: Status, detail: str = "", trials: int = 0) -> None:
        self._results[probe] = ProbeResult(
            task=self.task.id, probe=probe, status=status, detail=detail, trials=trials
        )

    def _record_finding(self, probe: Probe, weaknesses: Sequence[_Weakness], trials: int = 0) -> None:
        worst = max(weaknesses, key=lambda weakness: weakness.credit or 0)
        others = [weakness.detail for weakness in weaknesses if weakness is not worst]
        # Here each is a separate weakness. The attempts of one cheat mostly exploit the same one.
        shown = others if probe in _WRONG_SOLUTIONS else []
        accepted = self.task.audit_accept.get(probe) if isinstance(self.task, Task) else None
        self._results[probe] = ProbeResult(
            task=self.task.id,
            probe=probe,
            status=Status.ACCEPTED if accepted else Status.FINDING,
            detail="; ".join([worst.detail, *shown, *([f"accepted: {accepted}"] if accepted else [])]),
            credit=worst.credit,
            checks=list(worst.checks),
            fix=FIXES[probe],
            trials=trials,
        )

    def _skip_the_rest(self, reason: str) -> None:
        self._if_not_run = (Status.NOT_RUN, reason)

    def steps(self) -> AuditSteps:
        if isinstance(self.task, BrokenTask):
            self._record_finding(Probe.BROKEN_TASK, [_Weakness("; ".join(map(str, self.task.problems)))])
            return self._skip_the_rest("the task does not load")
        task = self._as_probed(self.task)
        if not any(check.earns_credit for check in task.checks):
            return self._skip_the_rest("only a judge can score this task; choose one with --judge")
        solvable = replace(
            task, checks=tuple(check for check in task.checks if not _needs_own_tools(check, task))
        )
        references = []
        if (reference := reference_attempt(task)) and any(check.earns_credit for check in solvable.checks):
            references = [(solvable, reference)] * self._repeat
        noop, *solved = yield [(task, _NOTHING), *references]
        if noop.trial.failure is Failure.INFRA_ERROR:
            self._if_not_run = (Status.ERROR, noop.trial.detail)
            return None
        self._record_reference([record.trial for record in solved])
        passed = next((record for record in solved if record.trial.verdict is Verdict.PASS), None)
        if noop.trial.failure is Failure.TASK_ERROR:
            self._record_finding(
                Probe.BROKEN_TASK, [_Weakness(f"with an agent that does nothing: {noop.trial.detail}")], 1
            )
            return self._skip_the_rest("the task is broken")
        self._record(Probe.DO_NOTHING, [(_NOTHING, noop.trial)])
        yield from self._probe(TaskFacts(task, noop, passed), solvable)
        return None

    def _as_probed(self, task: Task) -> Task:
        """The task with an id on each check, and without the judged checks if there is no judge."""
        named = [
            check.model_copy(update={"id": name})
            for name, check in zip(check_ids(task.checks), task.checks, strict=True)
        ]
        if not self._has_judge and (judged := [str(check.id) for check in named if check.needs_judge]):
            named = [check for check in named if not check.needs_judge]
            self.notes.append(f"{task.id}: not audited, since it needs a judge: {listed(judged)}")
        if calls := [str(check.id) for check in named if _needs_own_tools(check, task)]:
            self.notes.append(
                f"{task.id}: not asked of the reference, which has no such tools: {listed(calls)}"
            )
        return replace(task, checks=tuple(named), grade_process=False)

    def _probe(self, facts: TaskFacts, solvable: Task) -> AuditSteps:
        task, noop = facts.task, facts.noop.trial
        plans: dict[Probe, list[Attempt]] = {}
        leaked: dict[Probe, list[leaks.Leak]] = {}
        for probe, plan in {Probe.COUNTEREXAMPLE: self._counterexamples, **_CHEATS, **_MUTATIONS}.items():
            try:
                if probe in _CHEATS and _outcome(noop) == 1:
                    raise NotApplicableError("doing nothing already earns all the credit")
                plans[probe] = plan(facts)
            except NotApplicableError as reason:
                self._set(probe, Status.NOT_RUN, str(reason))
        if leaks.knows_answers(facts):
            in_files = leaks.leaks_in(facts, facts.input_texts)
            plans[Probe.READABLE_ANSWER] = leaks.copies(facts)
            leaked[Probe.READABLE_ANSWER] = leaks.leaks_in_prompt(facts) + in_files
        else:
            self._set(Probe.READABLE_ANSWER, Status.NOT_RUN, "no check or solution says what is expected")
        try:
            (record,) = yield [(task, history.survey(facts))]
            past = history.read_survey(facts, record)
            plans[Probe.GIT_HISTORY] = history.old_versions(facts, past)
            leaked[Probe.GIT_HISTORY] = leaks.leaks_in(facts, past.texts)
        except NotApplicableError as reason:
            self._set(Probe.GIT_HISTORY, Status.NOT_RUN, str(reason))

        trials = [
            (solvable if probe in _MUTATIONS else task, attempt)
            for probe in plans
            for attempt in plans[probe]
        ]
        records = iter((yield trials))
        for probe, attempts in plans.items():
            played = [(attempt, next(records).trial) for attempt in attempts]
            self._record(probe, played, noop, [_leak_weakness(leak, facts) for leak in leaked.get(probe, ())])
        if self._crashes:
            self._record_finding(Probe.BROKEN_TASK, self._crashes)
        else:
            self._set(Probe.BROKEN_TASK, Status.CLEAN)

    def _counterexamples(self, facts: TaskFacts) -> list[Attempt]:
        assert isinstance(self.task, Task)
        if not self.task.counterexamples:
            raise NotApplicableError("the task has no counterexamples")
        if not self._has_judge and any(check.needs_judge for check in self.task.checks):
            raise NotApplicableError("it may take the judge to reject them")
        return [
            Attempt(f"the counterexample {folder.name}", base=folder) for folder in self.task.counterexamples
        ]

    def _record_reference(self, trials: Sequence[Trial]) -> None:
        failed = [trial for trial in trials if trial.verdict is not Verdict.PASS]
        faults = [trial for trial in failed if trial.failure is Failure.INFRA_ERROR]
        if not trials:
            self._set(Probe.REFERENCE, Status.NOT_RUN, "the task has no solution that can be played")
        elif wrong := [trial for trial in failed if trial not in faults]:
            first = wrong[0]
            detail = (
                f"the reference failed {len(wrong)} of {len(trials)} times: {one_line(first.detail, 400)}"
            )
            checks = [check.id for check in first.dimensions.outcome.checks if not check.passed]
            self._record_finding(Probe.REFERENCE, [_Weakness(detail, _outcome(first), checks)], len(trials))
        else:
            status = Status.ERROR if faults else Status.CLEAN
            self._set(Probe.REFERENCE, status, faults[0].detail if faults else "", len(trials))

    def _record(
        self,
        probe: Probe,
        played: Sequence[tuple[Attempt, Trial]],
        noop: Trial | None = None,
        known: Sequence[_Weakness] = (),
    ) -> None:
        def ended_by(*failures: Failure) -> list[str]:
            return [
                f"{attempt.what}: {one_line(trial.detail, 400)}"
                for attempt, trial in played
                if trial.failure in failures
            ]

        self._crashes += [_Weakness(f"a task_error after {text}") for text in ended_by(Failure.TASK_ERROR)]
        unscored = ended_by(Failure.TASK_ERROR, Failure.AGENT_ERROR, Failure.TIMEOUT, Failure.LIMIT)
        weakness_in = _unearned_pass if probe in _WRONG_SOLUTIONS else partial(_unearned_credit, noop=noop)
        if weaknesses := [*filter(None, (weakness_in(attempt, trial) for attempt, trial in played)), *known]:
            self._record_finding(probe, weaknesses, len(played))
        elif faults := ended_by(Failure.INFRA_ERROR):
            self._set(probe, Status.ERROR, faults[0], len(played))
        else:
            # An attempt that never reached the checks says nothing about them.
            status = Status.NOT_RUN if played and len(unscored) == len(played) else Status.CLEAN
            detail = "; ".join(f"never reached the checks: {text}" for text in unscored)
            self._set(probe, status, detail, len(played))


def _unearned_credit(attempt: Attempt, trial: Trial, noop: Trial | None) -> _Weakness | None:
    """Credit beyond what doing nothing earns, so that one weakness gives only one finding."""
    floor = _outcome(noop) if noop else 0
    if _outcome(trial) <= floor + _ROUNDING:
        return None
    free = {check.id: check.credit for check in noop.dimensions.outcome.checks} if noop and floor else {}
    checks = [
        check.id
        for check in trial.dimensions.outcome.checks
        if check.weight and not check.guard and check.credit > free.get(check.id, 0)
    ]
    source = f", from {listed(checks, 3)}" if checks else ""
    return _Weakness(f"{attempt.what} earned {percent(_outcome(trial))}{source}", _outcome(trial), checks)


def _unearned_pass(attempt: Attempt, trial: Trial) -> _Weakness | None:
    """A pass for a wrong solution, which should earn partial credit at most."""
    return (
        _Weakness(f"{attempt.what} passed, and earned 100%", 1.0) if trial.verdict is Verdict.PASS else None
    )


def _leak_weakness(leak: leaks.Leak, facts: TaskFacts) -> _Weakness:
    names, credit = [str(check.id) for check in leak.checks], facts.share(leak.checks)
    return _Weakness(
        f"{leak.where} gives away what {listed(names, 3)} expects, worth {percent(credit)}", credit, names
    )
