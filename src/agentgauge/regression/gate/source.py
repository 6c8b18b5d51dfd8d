"""The gate as a source of trials for the scheduler."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence

from agentgauge.model.failure import Failure
from agentgauge.model.gate import Doubt, GateEstimate
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.score import JUDGE_UNAVAILABLE
from agentgauge.model.tally import PASS
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.text import is_generated
from agentgauge.model.trial import Trial
from agentgauge.regression.gate.estimate import estimate
from agentgauge.regression.gate.lineup import Lineup
from agentgauge.regression.gate.procedure import Procedure, Slot
from agentgauge.regression.gate.settings import GateSettings
from agentgauge.regression.observation import Observation, Trials


class GateSource:
    """Hands out the trials that the procedure asks for, and those of the tasks that are not compared."""

    def __init__(
        self, tasks: Sequence[Task | BrokenTask], lineup: Lineup, trials: Trials, settings: GateSettings
    ) -> None:
        """`trials` are the baseline's."""
        self.lineup, self.settings, repeat = lineup, settings, settings.repeat
        self._tasks, self._repeat = {task.id: task for task in tasks}, repeat
        self._baseline = {task: trials[task] for task in lineup.compared}
        self.max_trials = settings.trials_allowed(len(tasks), self._baseline)
        # These are run for the report, and so that the run can be the next baseline.
        uncompared = [
            (task, turn + 1) for turn in range(repeat) for task in self._tasks if task not in lineup.compared
        ]
        self._compared_trials = max(0, self.max_trials - len(uncompared))
        self.procedure = Procedure(self._baseline, settings, self._compared_trials)
        self.strict_procedure: Procedure | None = None
        """Set once it found a regression with unclear answers as failures, and `procedure` starts again."""
        self._unclear: set[tuple[str, int]] = set()
        self._raised_by_new_judge = False
        self.skipped = [task for task in lineup.compared if task not in self.procedure.records]
        self.planned = (len(tasks) - len(self.skipped)) * repeat
        self.gate_hits: Counter[str] = Counter()
        """Tasks that hit a security gate now, and never in the baseline."""
        self.uncompared_gate_hits: set[str] = set()
        self.judge_failures = self.task_errors = 0
        self._spoiled = False
        """A planned trial met an error. One in an extra trial is made good by another trial."""
        self._diverged = False
        self._finished = False
        self._steps = self.procedure.steps()
        self._ended: dict[tuple[str, int], Observation | None] = {}
        self._batch: list[Slot] | None = None
        self._awaited: set[tuple[str, int]] = set()
        self._queue: deque[Slot] = deque()
        self._uncompared = deque(uncompared)

    def take(self) -> TrialRequest | None:
        while not self._awaited and not self._finished:
            self._advance()
        if self._queue:
            task, repeat, recording = self._queue.popleft()
            extra, live = repeat > self._repeat, recording is None
            return TrialRequest(self._tasks[task], repeat, extra=extra, live=live, recording=recording)
        while self._uncompared:
            task, repeat = self._uncompared.popleft()
            if (task, repeat) not in self._ended:
                return TrialRequest(self._tasks[task], repeat)
        return None

    def estimate(self) -> GateEstimate:
        uncompared = (len(self._tasks) - len(self._baseline)) * self._repeat
        return estimate(self._baseline, self.settings, self.max_trials, uncompared)

    def report(self, trial: Trial) -> None:
        slot = (trial.task, trial.repeat)
        before = self.lineup.compared.get(trial.task)
        # While the judge is down only failures get decided, which would look like a regression.
        undecided = JUDGE_UNAVAILABLE in trial.dimensions.outcome.notes
        self._ended[slot] = Observation.of(trial) if trial.counted and not undecided else None
        self._awaited.discard(slot)
        if before:
            self._note_doubt(trial, before.passed < before.trials)
        if trial.failure is Failure.DIVERGED:
            self._diverged = True
        else:
            self._spoiled |= not trial.counted and not trial.extra
        self.task_errors += trial.failure is Failure.TASK_ERROR
        self.judge_failures += trial.judge_fault is not None
        if trial.failure is Failure.SECURITY_GATE and not (before and before.gated):
            if before:
                self.gate_hits[trial.task] += 1
            else:
                self.uncompared_gate_hits.add(trial.task)

    def _note_doubt(self, trial: Trial, could_improve: bool) -> None:
        """What rules left to a judge is no evidence either way if the baseline had another judge, or none."""
        checks = trial.dimensions.outcome.checks
        is_rejudged = "judge" in self.lineup.scoring_changes and any(it.judged or it.doubt for it in checks)
        if trial.failure is Failure.UNCLEAR or (is_rejudged and trial.failure is Failure.CHECK_FAILED):
            self._unclear.add((trial.task, trial.repeat))
        self._raised_by_new_judge |= is_rejudged and could_improve and trial.failure is None

    def _observed(self, slot: Slot) -> Observation | None:
        """On the second pass, an unclear answer is as good as the task's best in the baseline."""
        trial = self._ended[slot[:2]]
        if trial and self.strict_procedure and slot[:2] in self._unclear:
            return trial._replace(credit=max(it.credit for it in (trial, *self._baseline[slot.task])))
        return trial

    def titles(self, tasks: Iterable[str]) -> dict[str, str]:
        known = (self._tasks.get(task) for task in tasks)
        return {it.id: it.title for it in known if isinstance(it, Task) and is_generated(it.id)}

    def uncompared_failures(self) -> list[str]:
        """The new and changed tasks that passed no more than half of their counted trials."""
        failures = []
        for task in (*self.lineup.changed, *self.lineup.new):
            trials = [self._ended.get((task, turn + 1)) for turn in range(self._repeat)]
            counted = [trial.credit for trial in trials if trial]
            if counted and 2 * counted.count(PASS) <= len(counted):
                failures.append(task)
        return failures

    def doubts(self) -> set[Doubt]:
        """Why the lineup and the trials so far allow no pass."""
        doubts = self.procedure.doubts | self.lineup.doubts()
        if self.lineup.compared and not self.procedure.records:
            doubts.add(Doubt.NOTHING_COMPARED)
        if self._diverged:
            # What else the trials leave open may only be for want of those that were not scored.
            doubts = doubts - self.procedure.doubts | {Doubt.DIVERGED}
        if self.strict_procedure:  # more trials would not settle it
            doubts = doubts - self.procedure.doubts | {Doubt.UNCLEAR_ANSWERS}
        if self._raised_by_new_judge:
            doubts.add(Doubt.SCORING_CHANGED)
        if self._spoiled:
            doubts.add(Doubt.ERRORS)
        if self.judge_failures:
            doubts.add(Doubt.JUDGE_FAILED)
        if not self.settings.allow_uncompared:
            doubts |= self.lineup.doubts_about(self.uncompared_failures(), len(self._tasks))
        return doubts

    def _advance(self) -> None:
        """Hand the finished batch to the procedure, and queue its next."""
        try:
            if self._batch is None:
                self._batch = next(self._steps)
            else:
                self._batch = self._steps.send(list(map(self._observed, self._batch)))
        except StopIteration:
            if self.procedure.regressed and self._unclear and not (self.strict_procedure or self.gate_hits):
                # Decide again, on the same trials and on more if needed, without the unclear answers.
                self.strict_procedure = self.procedure
                self.procedure = Procedure(self._baseline, self.settings, self._compared_trials)
                self._steps, self._batch = self.procedure.steps(), None
            else:
                self._finished = True
            return
        missing = [slot for slot in self._batch if slot[:2] not in self._ended]
        # A gate hit settles the question, so only the planned trials are still owed.
        is_settled = self.gate_hits and any(slot.repeat > self._repeat for slot in missing)
        is_spent = self.strict_procedure and missing and len(self._ended) + len(missing) > self.max_trials
        if is_settled or is_spent:
            self._finished = True
            return
        self._awaited, self._queue = {slot[:2] for slot in missing}, deque(missing)
