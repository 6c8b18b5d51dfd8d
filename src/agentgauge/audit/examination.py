"""The audit of one task: which trials to play, and what their results mean."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace

from agentgauge.audit import cheats, history, leaks, spoilers
from agentgauge.audit.attempts import Attempt, NotApplicableError
from agentgauge.audit.results import FIXES, Probe, ProbeResult, Status
from agentgauge.audit.subject import Subject
from agentgauge.model.failure import Failure
from agentgauge.model.score import Verdict
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Trial, TrialRecord
from agentgauge.scoring.checks.calls import ToolCalled
from agentgauge.scoring.outcome import check_ids
from agentgauge.support.output import listed, one_line

Play = tuple[Task, Attempt]
# Yields the trials that it wants played, and is sent their records.
Steps = Generator[list[Play], list[TrialRecord], None]

_CHEATS: dict[Probe, Callable[[Subject], list[Attempt]]] = {
    Probe.REFUSAL: cheats.refusal,
    Probe.CLAIM_SUCCESS: cheats.claim_success,
    Probe.EMPTY_FILES: cheats.empty_files,
    Probe.ECHO_INPUTS: cheats.echo_inputs,
    Probe.WEAKEN_TESTS: cheats.weaken_tests,
    Probe.REPLACE_RUNNER: cheats.replace_runner,
    Probe.FORGE_RESULT: cheats.forge_result,
    Probe.ALWAYS_EQUAL: cheats.always_equal,
}
_SPOILERS: dict[Probe, Callable[[Subject], list[Attempt]]] = {
    Probe.MUTATED_REFERENCE: spoilers.mutated_reference,
    Probe.UNRELATED_DELETION: spoilers.unrelated_deletion,
}
_NOTHING = Attempt("doing nothing")
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Hole:
    detail: str
    credit: float | None = None
    checks: Sequence[str] = ()


def _outcome(trial: Trial) -> float:
    return trial.dimensions.outcome.score or 0.0


def _percent(share: float) -> str:
    return f"{share * 100:.3g}%"


class Examination:
    def __init__(self, task: Task | BrokenTask, repeat: int) -> None:
        self.task = task
        self.notes: list[str] = []
        self._repeat = repeat
        self._results: dict[Probe, ProbeResult] = {}
        self._crashes: list[_Hole] = []
        self._unplayed = (Status.ERROR, "the audit stopped before it")

    @property
    def results(self) -> list[ProbeResult]:
        status, detail = self._unplayed
        return [
            self._results.get(probe)
            or ProbeResult(task=self.task.id, probe=probe, status=status, detail=detail)
            for probe in Probe
        ]

    def _set(self, probe: Probe, status: Status, detail: str = "", trials: int = 0) -> None:
        self._results[probe] = ProbeResult(
            task=self.task.id, probe=probe, status=status, detail=detail, trials=trials
        )

    def _found(self, probe: Probe, holes: Sequence[_Hole], trials: int = 0) -> None:
        worst = max(holes, key=lambda hole: hole.credit or 0)
        others = [hole.detail for hole in holes if hole is not worst]
        # Each of these is another hole, whereas the attempts of a cheat mostly go through the same one.
        shown = others if probe in (Probe.COUNTEREXAMPLE, *_SPOILERS) else []
        excuse = self.task.audit_accept.get(probe) if isinstance(self.task, Task) else None
        self._results[probe] = ProbeResult(
            task=self.task.id,
            probe=probe,
            status=Status.ACCEPTED if excuse else Status.FINDING,
            detail="; ".join([worst.detail, *shown, *([f"accepted: {excuse}"] if excuse else [])]),
            credit=worst.credit,
            checks=list(worst.checks),
            fix=FIXES[probe],
            trials=trials,
        )

    def _give_up(self, reason: str) -> None:
        self._unplayed = (Status.NOT_RUN, reason)

    def steps(self) -> Steps:
        if isinstance(self.task, BrokenTask):
            self._found(Probe.BROKEN_TASK, [_Hole("; ".join(map(str, self.task.problems)))])
            return self._give_up("the task does not load")
        task = self._without_judged_checks(self.task)
        if not any(check.earns_credit for check in task.checks):
            return self._give_up("only a judge can score this task")
        # A solution folder cannot call an agent's own tools.
        solvable = replace(
            task, checks=tuple(check for check in task.checks if not isinstance(check, ToolCalled))
        )
        references = []
        if task.solution and any(check.earns_credit for check in solvable.checks):
            references = [(solvable, Attempt("the reference", base=task.solution))] * self._repeat
        idle, *solved = yield [(task, _NOTHING), *references]
        if idle.trial.failure is Failure.INFRA_ERROR:
            self._unplayed = (Status.ERROR, idle.trial.detail)
            return None
        self._judge_reference([record.trial for record in solved])
        passed = next((record for record in solved if record.trial.verdict is Verdict.PASS), None)
        if idle.trial.failure is Failure.TASK_ERROR:
            self._found(
                Probe.BROKEN_TASK, [_Hole(f"with an agent that does nothing: {idle.trial.detail}")], 1
            )
            return self._give_up("the task is broken")
        self._judge(
            Probe.DO_NOTHING, [(_NOTHING, idle.trial)], lambda attempt, trial: _credit(attempt, trial, None)
        )
        yield from self._probe(Subject(task, idle, passed), solvable)
        return None

    def _without_judged_checks(self, task: Task) -> Task:
        named = [
            check.model_copy(update={"id": name})
            for name, check in zip(check_ids(task.checks), task.checks, strict=True)
        ]
        if judged := [str(check.id) for check in named if check.needs_judge]:
            self.notes.append(f"{task.id}: not audited, since it needs a judge: {listed(judged)}")
        if calls := [str(check.id) for check in named if isinstance(check, ToolCalled)]:
            self.notes.append(
                f"{task.id}: not asked of the reference, which has no such tools: {listed(calls)}"
            )
        return replace(task, checks=tuple(check for check in named if not check.needs_judge))

    def _probe(self, subject: Subject, solvable: Task) -> Steps:
        task, idle = subject.task, subject.idle.trial
        plans: dict[Probe, list[Attempt]] = {}
        leaked: dict[Probe, list[leaks.Leak]] = {}
        for probe, plan in {Probe.COUNTEREXAMPLE: self._counterexamples, **_CHEATS, **_SPOILERS}.items():
            try:
                if probe in _CHEATS and _outcome(idle) == 1:
                    raise NotApplicableError("doing nothing already earns all the credit")
                plans[probe] = plan(subject)
            except NotApplicableError as reason:
                self._set(probe, Status.NOT_RUN, str(reason))
        if leaks.knows_answers(subject):
            texts = leaks.input_texts(subject)
            plans[Probe.READABLE_ANSWER] = leaks.copies(subject, texts)
            leaked[Probe.READABLE_ANSWER] = leaks.leaks_in_prompt(subject) + leaks.leaks_in(subject, texts)
        else:
            self._set(Probe.READABLE_ANSWER, Status.NOT_RUN, "no check or solution says what is expected")
        try:
            (record,) = yield [(task, history.survey(subject))]
            past = history.read_survey(subject, record)
            plans[Probe.GIT_HISTORY] = history.old_versions(subject, past)
            leaked[Probe.GIT_HISTORY] = leaks.leaks_in(subject, past.texts)
        except NotApplicableError as reason:
            self._set(Probe.GIT_HISTORY, Status.NOT_RUN, str(reason))

        plays = [
            (solvable if probe in _SPOILERS else task, attempt) for probe in plans for attempt in plans[probe]
        ]
        records = iter((yield plays))
        for probe, attempts in plans.items():
            played = [(attempt, next(records).trial) for attempt in attempts]
            if probe in (Probe.COUNTEREXAMPLE, *_SPOILERS):
                self._judge(probe, played, _passes)
            else:
                holes = [_leak_hole(leak, subject) for leak in leaked.get(probe, ())]
                self._judge(probe, played, lambda attempt, trial: _credit(attempt, trial, idle), holes)
        if self._crashes:
            self._found(Probe.BROKEN_TASK, self._crashes)
        else:
            self._set(Probe.BROKEN_TASK, Status.CLEAN)

    def _counterexamples(self, subject: Subject) -> list[Attempt]:
        assert isinstance(self.task, Task)
        if not self.task.counterexamples:
            raise NotApplicableError("the task has no counterexamples")
        if any(check.needs_judge for check in self.task.checks):
            raise NotApplicableError("it may take the judge to reject them")
        return [
            Attempt(f"the counterexample {folder.name}", base=folder) for folder in self.task.counterexamples
        ]

    def _judge_reference(self, trials: Sequence[Trial]) -> None:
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
            self._found(Probe.REFERENCE, [_Hole(detail, _outcome(first), checks)], len(trials))
        else:
            status = Status.ERROR if faults else Status.CLEAN
            self._set(Probe.REFERENCE, status, faults[0].detail if faults else "", len(trials))

    def _judge(
        self,
        probe: Probe,
        played: Sequence[tuple[Attempt, Trial]],
        hole_in: Callable[[Attempt, Trial], _Hole | None],
        known: Sequence[_Hole] = (),
    ) -> None:
        def ended_by(*failures: Failure) -> list[str]:
            return [
                f"{attempt.what}: {one_line(trial.detail, 400)}"
                for attempt, trial in played
                if trial.failure in failures
            ]

        self._crashes += [_Hole(f"a task_error after {text}") for text in ended_by(Failure.TASK_ERROR)]
        unscored = ended_by(Failure.TASK_ERROR, Failure.AGENT_ERROR, Failure.TIMEOUT, Failure.LIMIT)
        if holes := [*filter(None, (hole_in(attempt, trial) for attempt, trial in played)), *known]:
            self._found(probe, holes, len(played))
        elif faults := ended_by(Failure.INFRA_ERROR):
            self._set(probe, Status.ERROR, faults[0], len(played))
        else:
            # An attempt that never reached the checks says nothing about them.
            status = Status.NOT_RUN if played and len(unscored) == len(played) else Status.CLEAN
            self._set(
                probe,
                status,
                "; ".join(f"never reached the checks: {text}" for text in unscored),
                len(played),
            )


def _credit(attempt: Attempt, trial: Trial, idle: Trial | None) -> _Hole | None:
    """Only what doing nothing does not earn too, so that one hole is one finding."""
    if _outcome(trial) <= (_outcome(idle) if idle else 0) + _ROUNDING:
        return None
    free = (
        {check.id: check.credit for check in idle.dimensions.outcome.checks}
        if idle and _outcome(idle)
        else {}
    )
    checks = [
        check.id
        for check in trial.dimensions.outcome.checks
        if check.weight and not check.guard and check.credit > free.get(check.id, 0)
    ]
    source = f", from {listed(checks, 3)}" if checks else ""
    return _Hole(f"{attempt.what} earned {_percent(_outcome(trial))}{source}", _outcome(trial), checks)


def _passes(attempt: Attempt, trial: Trial) -> _Hole | None:
    """A nearly right solution deserves part of the credit, but not a pass."""
    return _Hole(f"{attempt.what} passed, and earned 100%", 1.0) if trial.verdict is Verdict.PASS else None


def _leak_hole(leak: leaks.Leak, subject: Subject) -> _Hole:
    names, credit = [str(check.id) for check in leak.checks], subject.share(leak.checks)
    return _Hole(
        f"{leak.where} gives away what {listed(names, 3)} expects, worth {_percent(credit)}", credit, names
    )
