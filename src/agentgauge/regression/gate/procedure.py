"""The gate's decisions, free of I/O: which trials to run next, and when the question is settled.

It moves in batches, and looks at a batch only once all of it has ended. So no decision depends on which
trials finish first, and a resumed run retraces the same steps.
"""

from collections.abc import Generator, Iterable, Mapping, Sequence
from statistics import median_low

from agentgauge.model.gate import Doubt
from agentgauge.model.tally import PASS
from agentgauge.regression.gate.broken_task import LONGEST_STREAK, TaskStanding, task_standing
from agentgauge.regression.gate.drop_model import DropModel
from agentgauge.regression.gate.record import TaskRecord, mostly_fails
from agentgauge.regression.gate.suite_drop import PermutationTest

# The false-alarm budget of 5%: this much for single tasks, and the rest for each look at the whole suite.
TASK_BUDGET = 0.02
LOOK_BUDGETS = (0.005, 0.003, 0.002, 0.002, 0.001, 0.017)

TARGET_DROP = 0.2
DEEP_ENOUGH = 3  # baseline trials a task
_SUSPICIOUS = 0.05  # a last look below this neither proves a drop nor passes
_LARGE_DROP = 0.5  # nor do results that point to a drop of this size
_SMALL_SUITE = 20  # up to here every task is run again, since each is needed as evidence
_SHORT_STREAK = 10
_MOST_MODELLED = 24  # trials of one task; the model's cost grows with them, and the baseline limits it anyway
_TRIALS_TO_NAME = 3
_MOST_TO_CONFIRM = 20

Slot = tuple[str, int]  # a task and its repeat
Steps = Generator[list[Slot], Sequence[float | None], None]
"""Yields a batch, and is sent the credit of each of its trials: None where an error spoiled it."""


def default_max_trials(tasks: int, repeat: int) -> int:
    return tasks * (repeat + len(LOOK_BUDGETS)) + 250


class Procedure:
    def __init__(
        self, baseline: Mapping[str, Sequence[float]], *, quick: bool, repeat: int = 1, max_trials: int
    ) -> None:
        """`baseline` holds the credits of each task that is compared; `max_trials` is for those tasks."""
        everything = [TaskRecord(task, credits) for task, credits in baseline.items()]
        self._skipped = [record for record in everything if quick and mostly_fails(record.baseline)]
        self.records = {r.task: r for r in everything if not (quick and mostly_fails(r.baseline))}
        self._quick, self._repeat, self._trials_left = quick, repeat, max_trials
        self._suspects: list[TaskRecord] = []
        self.threshold = 1 / TASK_BUDGET
        self.standings: dict[str, TaskStanding] = {}
        self.last_look: PermutationTest | None = None
        self.general_drop = False
        self.doubts: set[Doubt] = set()

    @property
    def regressed(self) -> bool:
        return self.general_drop or any(standing.proven for standing in self.standings.values())

    @property
    def named(self) -> list[str]:
        """The tasks that a regression is laid to: the proven ones, and those that have not recovered."""
        return [task for task, it in self.standings.items() if it.proven or it.lost] if self.regressed else []

    def drop_model(self) -> DropModel:
        return DropModel(
            [*self.records.values(), *self._skipped], min(self._repeat + len(LOOK_BUDGETS), _MOST_MODELLED)
        )

    def steps(self) -> Steps:
        yield from self._run(dict.fromkeys(self.records.values(), self._repeat))
        measured = [record for record in self.records.values() if record.now]
        self._suspects = [record for record in measured if record.now[0] < PASS]
        # A skipped task is counted as though it had failed, since nothing shows that it would not have.
        self.threshold = max(1, len(self._suspects) + len(self._skipped)) / TASK_BUDGET
        self._review(self._suspects)
        self._look(measured, 0)
        # The cheap questions come first, and their trials serve the later ones.
        yield from self._follow_up_briefly()
        yield from self._follow_up_to_the_end(len(measured) * (len(LOOK_BUDGETS) - 1))
        yield from self._sweep(measured)
        yield from self._follow_up_to_the_end(LONGEST_STREAK)
        if self.regressed:
            yield from self._confirm_names()
        elif any(record.given_up for record in self.records.values()):
            self.doubts.add(Doubt.ERRORS)
        elif lost := [standing for standing in self.standings.values() if standing.lost]:
            provable = all(standing.needed is not None for standing in lost)
            self.doubts.add(Doubt.MAX_TRIALS if provable else Doubt.THIN_BASELINE)

    def _run(self, wanted: Mapping[TaskRecord, int]) -> Steps:
        """One batch, as much of it as `max_trials` allows."""
        slots = [
            (record.task, record.started + turn + 1)
            for turn in range(max(wanted.values(), default=0))
            for record, count in wanted.items()
            if turn < count
        ][: self._trials_left]
        if not slots:
            return
        self._trials_left -= len(slots)
        credits = yield slots
        for (task, _), credit in zip(slots, credits, strict=True):
            if credit is None:
                self.records[task].errors += 1
            else:
                self.records[task].now.append(credit)
        self._review(record for record in wanted if record.task in self.standings)

    def _review(self, records: Iterable[TaskRecord]) -> None:
        for record in records:
            if record.task not in self.standings or not self.standings[record.task].proven:
                self.standings[record.task] = task_standing(record, self.threshold)

    def _open_suspects(self) -> list[tuple[TaskRecord, TaskStanding]]:
        standings = (
            (record, self.standings[record.task]) for record in self._suspects if not record.given_up
        )
        return [(record, it) for record, it in standings if (it.lost or it.promising) and not it.proven]

    def _may_go_on(self) -> bool:
        if not self._trials_left and not self.regressed:
            self.doubts.add(Doubt.MAX_TRIALS)
        return bool(self._trials_left) and not self.regressed

    def _follow_up_briefly(self) -> Steps:
        """Run each task that fell short until it recovers, which is usually at once."""
        while wanted := {
            record: min(_stride(record, standing), _SHORT_STREAK - len(record.now))
            for record, standing in self._open_suspects()
            if len(record.now) < _SHORT_STREAK
        }:
            if not self._may_go_on():
                return
            yield from self._run(wanted)

    def _follow_up_to_the_end(self, most_needed: int) -> Steps:
        """One proof is enough, so only the task that is nearest to one is run."""
        while within_reach := [
            (record, standing)
            for record, standing in self._open_suspects()
            if standing.promising and (standing.needed or 0) <= min(most_needed, self._trials_left)
        ]:
            if not self._may_go_on():
                return
            record, standing = max(within_reach, key=lambda suspect: suspect[1].ratio)
            yield from self._run({record: _stride(record, standing)})

    def _confirm_names(self) -> Steps:
        """The run has regressed. A trial or two more keeps the tasks that were only unlucky off the list."""
        lost = [record for record, standing in self._open_suspects() if standing.lost]
        if len(lost) <= _MOST_TO_CONFIRM:
            yield from self._run({record: max(0, _TRIALS_TO_NAME - len(record.now)) for record in lost})

    def _is_chosen(self, record: TaskRecord, look: int) -> bool:
        """Whether the task takes part in this look only if it does not mostly fail in the baseline."""
        saves_trials = len(self.records) > _SMALL_SUITE and len(record.baseline) >= DEEP_ENOUGH
        return self._quick or (look > 0 and saves_trials)

    def _look(self, records: Iterable[TaskRecord], look: int) -> PermutationTest:
        self.last_look = PermutationTest(
            (record.baseline, record.now[: self._repeat + look], self._is_chosen(record, look))
            for record in records
        )
        self.general_drop = self.last_look.significant(LOOK_BUDGETS[look])
        return self.last_look

    def _sweep(self, measured: list[TaskRecord]) -> Steps:
        """Run the tasks again, the steadiest first, until a general drop is proven or ruled out."""
        swept = [r for r in measured if not (self._is_chosen(r, 1) and mostly_fails(r.baseline))]
        swept.sort(key=lambda record: -record.usual_in_baseline / len(record.baseline))
        batch = max(8, len(swept) // 4)
        if self.regressed or not any(record.fell_short for record in swept):
            return
        for look in range(1, len(LOOK_BUDGETS)):
            while behind := [r for r in swept if len(r.now) < self._repeat + look and not r.given_up]:
                if self.drop_model().rules_out(TARGET_DROP) or not self._may_go_on():
                    return
                yield from self._run(dict.fromkeys(behind[:batch], 1))
            test = self._look((record for record in swept if not record.given_up), look)
            if self.regressed:
                return
        thin = median_low(len(record.baseline) for record in swept) < DEEP_ENOUGH
        model = self.drop_model()
        suspicious = test.significant(_SUSPICIOUS) or model.points_to(_LARGE_DROP)
        if (thin or suspicious) and not model.rules_out(TARGET_DROP):
            self.doubts.add(Doubt.THIN_BASELINE)


def _stride(record: TaskRecord, standing: TaskStanding) -> int:
    """The longer a task has been failing, the less likely it is to recover, so more trials run at once."""
    stride = max(1, len(record.now) // 2)
    return min(stride, standing.needed or stride)
