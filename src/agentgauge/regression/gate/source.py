"""The gate as a source of trials for the scheduler."""

from collections import Counter, deque
from collections.abc import Sequence

from agentgauge.model.failure import Failure
from agentgauge.model.gate import Doubt
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.score import JUDGE_UNAVAILABLE, Verdict
from agentgauge.model.tally import PASS, credit_of
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Trial
from agentgauge.regression.gate.lineup import Lineup
from agentgauge.regression.gate.procedure import Procedure, Slot, default_max_trials


class GateSource:
    """Hands out the trials that the procedure asks for, and those of the tasks that are not compared."""

    def __init__(
        self,
        tasks: Sequence[Task | BrokenTask],
        lineup: Lineup,
        *,
        quick: bool = False,
        allow_uncompared: bool = False,
        repeat: int = 1,
        max_trials: int | None = None,
    ) -> None:
        self.lineup = lineup
        self.max_trials = max_trials or default_max_trials(len(tasks), repeat)
        self._tasks, self._repeat = {task.id: task for task in tasks}, repeat
        self._allow_uncompared = allow_uncompared
        # These are run for the report, and so that the run can be the next baseline.
        uncompared = [
            (task, turn + 1) for turn in range(repeat) for task in self._tasks if task not in lineup.compared
        ]
        self.procedure = Procedure(
            {task: before.credits for task, before in lineup.compared.items()},
            quick=quick,
            repeat=repeat,
            max_trials=max(0, self.max_trials - len(uncompared)),
        )
        self.skipped = [task for task in lineup.compared if task not in self.procedure.records]
        self.planned = (len(tasks) - len(self.skipped)) * repeat
        self.gate_hits: Counter[str] = Counter()
        """Tasks that hit a security gate now, and never in the baseline."""
        self.uncompared_gate_hits: set[str] = set()
        self.judge_failures = 0
        self._spoiled = False
        """A planned trial met an error. One in an extra trial is made good by another trial."""
        self._finished = False
        self._steps = self.procedure.steps()
        self._credits: dict[Slot, float | None] = {}
        self._batch: list[Slot] | None = None
        self._awaited: set[Slot] = set()
        self._queue: deque[Slot] = deque()
        self._uncompared = deque(uncompared)

    def take(self) -> TrialRequest | None:
        while not self._awaited and not self._finished:
            self._advance()
        for queue in (self._queue, self._uncompared):
            while queue:
                task, repeat = slot = queue.popleft()
                if slot not in self._credits:
                    return TrialRequest(self._tasks[task], repeat, extra=repeat > self._repeat)
        return None

    def report(self, trial: Trial) -> None:
        slot = (trial.task, trial.repeat)
        credit = credit_of(trial.dimensions.outcome.score or 0.0, passed=trial.verdict is Verdict.PASS)
        before = self.lineup.compared.get(trial.task)
        # While the judge is down only failures get decided, which would look like a regression.
        undecided = JUDGE_UNAVAILABLE in trial.dimensions.outcome.notes
        self._credits[slot] = credit if trial.counted and not undecided else None
        self._awaited.discard(slot)
        self._spoiled |= not trial.counted and not trial.extra
        self.judge_failures += trial.judge_fault is not None
        if trial.failure is Failure.SECURITY_GATE and not (before and before.gated):
            if before:
                self.gate_hits[trial.task] += 1
            else:
                self.uncompared_gate_hits.add(trial.task)

    def uncompared_failures(self) -> list[str]:
        """The new and changed tasks that passed no more than half of their counted trials."""
        failures = []
        for task in (*self.lineup.changed, *self.lineup.new):
            credits = [self._credits.get((task, turn + 1)) for turn in range(self._repeat)]
            counted = [credit for credit in credits if credit is not None]
            if counted and 2 * counted.count(PASS) <= len(counted):
                failures.append(task)
        return failures

    def doubts(self) -> set[Doubt]:
        """Why the lineup and the trials so far allow no pass."""
        doubts = self.procedure.doubts | self.lineup.doubts()
        if self.lineup.compared and not self.procedure.records:
            doubts.add(Doubt.NOTHING_COMPARED)
        if self._spoiled:
            doubts.add(Doubt.ERRORS)
        if self.judge_failures:
            doubts.add(Doubt.JUDGE_FAILED)
        if not self._allow_uncompared:
            doubts |= self.lineup.doubts_about(self.uncompared_failures(), len(self._tasks))
        return doubts

    def _advance(self) -> None:
        """Hand the finished batch to the procedure, and queue its next."""
        try:
            if self._batch is None:
                self._batch = next(self._steps)
            else:
                self._batch = self._steps.send([self._credits[slot] for slot in self._batch])
        except StopIteration:
            self._finished = True
            return
        missing = [slot for slot in self._batch if slot not in self._credits]
        # A gate hit settles the question, so only the planned trials are still owed.
        if self.gate_hits and any(repeat > self._repeat for _, repeat in missing):
            self._finished = True
            return
        self._awaited, self._queue = set(missing), deque(missing)
