"""The gate's decisions, free of I/O: which trials to run next, and when the question is settled.

It moves in batches, and looks at a batch only once all of it has ended. So no decision depends on which
trials finish first, and a resumed run retraces the same steps.
"""

from collections.abc import Generator, Iterable, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from agentgauge.model.gate import Doubt, Measure, MeasureChange
from agentgauge.model.tally import PASS
from agentgauge.regression.gate.broken_task import LONGEST_STREAK, TaskStanding, is_watched, task_standing
from agentgauge.regression.gate.drop_model import DropModel
from agentgauge.regression.gate.measures import MEASURES, MeasureTest
from agentgauge.regression.gate.record import TaskRecord, mostly_fails
from agentgauge.regression.gate.settings import LOOKS, GateSettings
from agentgauge.regression.gate.suite_drop import PermutationTest, TaskCredits
from agentgauge.regression.observation import Observation, Trials

DEEP_ENOUGH = 3  # baseline trials a task
_SUSPICIOUS = 0.05  # a last look below this neither proves a drop nor passes
_LARGE_DROP = 0.5  # nor do results that point to a drop of this size
_SMALL_SUITE = 20  # up to here every task is run again, since each is needed as evidence
_SHORT_STREAK = 10
_MOST_MODELLED = 24  # trials of one task; the model's cost grows with them, and the baseline limits it anyway
_TRIALS_TO_NAME = 3
_MOST_TO_CONFIRM = 20


class Slot(NamedTuple):
    task: str
    repeat: int
    recording: int | None = None
    """The baseline's repeat that it is to replay. None for a live trial."""


Steps = Generator[list[Slot], Sequence[Observation | None], None]
"""Yields a batch, and is sent each of its trials: None where an error spoiled it."""


class Procedure:
    def __init__(self, baseline: Trials, settings: GateSettings, max_trials: int) -> None:
        """`baseline` holds the trials of each task that is compared; `max_trials` is for those tasks."""
        everything = [TaskRecord.of(task, trials) for task, trials in baseline.items()]
        self._skipped = [record for record in everything if settings.quick and mostly_fails(record.baseline)]
        self.records = {r.task: r for r in everything if not (settings.quick and mostly_fails(r.baseline))}
        self.settings, self._trials_left = settings, max_trials
        self._rounds_a_look = settings.rounds_a_look(baseline)
        self._suspects: list[TaskRecord] = []
        self._whole_baselines = True
        self.threshold = 1 / settings.task_budget
        self.standings: dict[str, TaskStanding] = {}
        self.last_look: PermutationTest | None = None
        self.general_drop = False
        self._limited: dict[Measure, MeasureChange] = {}
        self._limits_look = 0
        self.doubts: set[Doubt] = set()

    @property
    def regressed(self) -> bool:
        return self._outcomes_fell or any(it.finding == "exceeded" for it in self._limited.values())

    @property
    def _outcomes_fell(self) -> bool:
        return self.general_drop or any(standing.proven for standing in self.standings.values())

    @property
    def named(self) -> list[str]:
        """The tasks that a regression is laid to: the proven ones, and those that have not recovered."""
        return [task for task, it in self.standings.items() if self._outcomes_fell and (it.proven or it.lost)]

    @property
    def unwatched(self) -> list[str]:
        """The tasks whose baseline is too poor for a break of that task alone to be seen."""
        return [
            task
            for task, it in self.records.items()
            if not is_watched(self._for_follow_up(it), self.threshold)
        ]

    def measures(self) -> dict[Measure, MeasureChange]:
        """Over whole rounds of the suite, since the tasks that are followed up are not typical."""
        depth, limits = self._depth(self._limits_look), self.settings.limits
        return {
            name: self._limited.get(name)
            or MeasureTest(self.records.values(), name, depth, limits.get(name)).change()
            for name in MEASURES
        }

    def drop_model(self) -> DropModel:
        depth = min(self._depth(LOOKS), _MOST_MODELLED * self._rounds_a_look)
        return DropModel([*self.records.values(), *self._skipped], depth)

    def steps(self) -> Steps:
        yield from self._run(dict.fromkeys(self.records.values(), self.settings.repeat))
        measured = [record for record in self.records.values() if record.now]
        # A recording of a failure cannot show a break, so the next one is replayed.
        while untold := [r for r in measured if r.repeats_a_miss(r.first_telling) and self._can_run(r)]:
            if not self._may_go_on():
                break
            yield from self._run(dict.fromkeys(untold, 1))
        self._choose_suspects(measured)
        self._look(measured, 0)
        # The cheap questions come first, and their trials serve the later ones.
        yield from self._follow_up_briefly()
        yield from self._follow_up_to_the_end(len(measured) * (LOOKS - 1))
        yield from self._sweep(measured)
        yield from self._follow_up_to_the_end(LONGEST_STREAK)
        if self.regressed:
            yield from self._confirm_names()
        elif any(record.given_up for record in self.records.values()):
            self.doubts.add(Doubt.ERRORS)
        elif lost := [standing for standing in self.standings.values() if standing.lost]:
            provable = all(standing.needed is not None for standing in lost) and not self.settings.offline
            self.doubts.add(Doubt.MAX_TRIALS if provable else Doubt.THIN_BASELINE)
        yield from self._check_limits(measured)

    def _depth(self, look: int) -> int:
        """The trials of each task that a look takes in."""
        return self.settings.repeat + look * self._rounds_a_look

    def _choose_suspects(self, measured: list[TaskRecord]) -> None:
        """The budget for single tasks is shared among those that fell short.

        Under replay it may go to just the ones that changed, at the price of the recordings that showed it.
        """
        short = [r for r in measured if min(r.now[0], r.now[r.first_telling]) < PASS]
        self._suspects = [
            r for r in short if r.now[r.first_telling] < PASS and not r.is_identical(r.first_telling)
        ]
        has_none_to_spare = any(len(record.baseline) == 1 for record in self._suspects)
        self._whole_baselines = has_none_to_spare or len(short) <= 2 * len(self._suspects)
        counted = short if self._whole_baselines else self._suspects
        # A skipped task is counted as though it had failed, since nothing shows that it would not have.
        self.threshold = max(1, len(counted) + len(self._skipped)) / self.settings.task_budget
        self._review(self._suspects)

    def _for_follow_up(self, record: TaskRecord) -> TaskRecord:
        return record.for_follow_up(whole_baseline=self._whole_baselines or len(record.baseline) == 1)

    def _slot(self, record: TaskRecord, place: int) -> Slot:
        """Once a task has diverged, a live trial says more than another pair, and spends no recording."""
        settings = self.settings
        diverged = any(trial.diverged for trial in record.observed_now[: settings.repeat])
        replays = settings.replay and place < len(record.baseline) and (settings.offline or not diverged)
        return Slot(record.task, place + 1, record.observed_before[place].repeat if replays else None)

    def _room(self, record: TaskRecord) -> int:
        """How many more trials the task may have. One that never diverged goes live only to prove a break."""
        if record.given_up:
            return 0
        if not (record.now and self.settings.replay):
            return self._trials_left or 1
        recordings = max(0, len(record.baseline) - record.started)
        lost = record.task in self.standings and self.standings[record.task].lost
        if self.settings.offline or (record.was_free and (recordings or not lost)):
            return recordings
        return self._trials_left or 1

    def _can_run(self, record: TaskRecord) -> bool:
        return self._room(record) > 0

    def _run(self, wanted: Mapping[TaskRecord, int]) -> Steps:
        """One batch, as much of it as `max_trials` allows."""
        wanted = {record: min(count, self._room(record)) for record, count in wanted.items()}
        slots = [
            self._slot(record, record.started + turn)
            for turn in range(max(wanted.values(), default=0))
            for record, count in wanted.items()
            if turn < count
        ][: self._trials_left]
        if not slots:
            return
        self._trials_left -= len(slots)
        trials = yield slots
        for slot, trial in zip(slots, trials, strict=True):
            self.records[slot.task].add(trial)
        self._review(record for record in wanted if record.task in self.standings)

    def _review(self, records: Iterable[TaskRecord]) -> None:
        for record in records:
            if record.task not in self.standings or not self.standings[record.task].proven:
                self.standings[record.task] = task_standing(self._for_follow_up(record), self.threshold)

    def _open_suspects(self) -> list[tuple[TaskRecord, TaskStanding]]:
        standings = ((r, self.standings[r.task]) for r in self._suspects if self._can_run(r))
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
        is_long = len(self.records) > _SMALL_SUITE or self._rounds_a_look > 1
        saves_trials = is_long and len(record.baseline) >= DEEP_ENOUGH
        return self.settings.quick or (look > 0 and saves_trials)

    def _look(self, records: Iterable[TaskRecord], look: int) -> PermutationTest:
        self.last_look = PermutationTest(
            TaskCredits.of(record, self._depth(look), chosen=self._is_chosen(record, look))
            for record in records
        )
        self.general_drop = self.last_look.significant(self.settings.suite_budget(look))
        return self.last_look

    def _behind(self, records: Iterable[TaskRecord], look: int) -> dict[TaskRecord, int]:
        """The trials that each task lacks for that look."""
        depth = self._depth(look)
        return {r: depth - len(r.now) for r in records if len(r.now) < depth and self._can_run(r)}

    def _sweep(self, measured: list[TaskRecord]) -> Steps:
        """Run the tasks again, free and steady ones first, until a general drop is proven or ruled out."""
        swept = [r for r in measured if not (self._is_chosen(r, 1) and mostly_fails(r.baseline))]
        swept.sort(key=lambda record: (not record.was_free, -record.usual_in_baseline / len(record.baseline)))
        batch, each = max(8, len(swept) // 4), max(1, self._rounds_a_look // 3)
        target, required = self.settings.target_drop, self.settings.min_drop is not None
        if self.regressed or not (required or any(record.fell_short for record in swept)):
            return
        for look in range(1, LOOKS):
            while behind := self._behind(swept, look):
                if self.drop_model().rules_out(target) or not self._may_go_on():
                    return
                order = sorted(behind, key=lambda record: -behind[record])
                yield from self._run({record: min(each, behind[record]) for record in order[:batch]})
            test = self._look((record for record in swept if not record.given_up), look)
            if self.regressed:
                return
        if (model := self.drop_model()).rules_out(target):
            return
        if required:
            self.doubts.add(Doubt.MIN_DROP)
        elif (
            median_low(len(record.baseline) for record in swept) < DEEP_ENOUGH
            or test.significant(_SUSPICIOUS)
            or model.points_to(_LARGE_DROP)
        ):
            self.doubts.add(Doubt.THIN_BASELINE)

    def _check_limits(self, measured: list[TaskRecord]) -> Steps:
        """Run every task again while a limit is neither proven to be exceeded nor clearly kept."""
        undecided = dict(self.settings.limits)
        for look in range(LOOKS):
            while look and (behind := self._behind(measured, look)):
                if not self._may_go_on():
                    return
                yield from self._run(behind)
            self._limits_look = look
            for name, limit in list(undecided.items()):
                test = MeasureTest(measured, name, self._depth(look), limit)
                self._limited[name] = change = test.change(self.settings.limit_budget(look))
                if change.finding == "unknown" or test.is_clearly_within:
                    del undecided[name]
            if self.regressed or not undecided:
                break
        doubts = {"unknown": Doubt.LIMIT_UNKNOWN, "unsettled": Doubt.LIMIT_UNSETTLED}
        self.doubts |= {doubts[it.finding] for it in self._limited.values() if it.finding in doubts}


def _stride(record: TaskRecord, standing: TaskStanding) -> int:
    """The longer a task has been failing, the less likely it is to recover, so more trials run at once."""
    stride = max(1, len(record.now) // 2)
    return min(stride, standing.needed or stride)
