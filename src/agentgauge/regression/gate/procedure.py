"""The gate's decisions, free of I/O: which trials to run next, and when the question is settled.

It moves in batches, and looks at a batch only once all of it has ended. So no decision depends on which
trials finish first, and a resumed run retraces the same steps.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median_low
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
# Replays that stay on the record cost nothing, so they look for a smaller drop, and may repeat recordings.
_SMALL_DROP = 0.25  # of the target
_LAPS = 7  # at which two recordings that always fail now, beside none that varies, are proof
_FREE_TRIALS = 600  # about the most for further laps, though each recording may be replayed twice
_FREE_SHARES = (0, 0.1, 0.2, 0.35, 0.6, 1)  # of those, by each look
_WORTH_REPLAYING, _WORTH_PAYING = 0.26, 0.15  # p-values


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
        self._baseline, self._trials_left = baseline, max_trials
        self._repeats: Counter[str] = Counter()  # the last one asked for, by task
        self.stale: list[TaskRecord] = []
        """Replays that fell on replies given for another date, and were set aside for live trials."""
        self._begin(settings)

    def _begin(self, settings: GateSettings) -> None:
        everything = [TaskRecord.of(task, trials) for task, trials in self._baseline.items()]
        self._skipped = [record for record in everything if settings.quick and mostly_fails(record.baseline)]
        self.records = {r.task: r for r in everything if not (settings.quick and mostly_fails(r.baseline))}
        self.settings = settings
        self._rounds_a_look = settings.rounds_a_look(self._baseline)
        self._suspects: list[TaskRecord] = []
        self._whole_baselines = True
        self.threshold = 1 / settings.task_budget
        self.standings: dict[str, TaskStanding] = {}
        self.last_look: PermutationTest | None = None
        self.general_drop = False
        self._paid_look = self._free_rounds = 0  # how far the sweep has come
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

    def mean_credits(self) -> dict[str, tuple[float, float]]:
        """Each task's, in the baseline and now, over the trials that the sweep took in."""
        means = {}
        for task, record in self.records.items():
            depth = self._swept(record)
            if replays := record.replays(depth):
                means[task] = fmean(it.recorded for it in replays), fmean(fmean(it.now) for it in replays)
            elif record.now:
                means[task] = fmean(record.baseline), fmean(record.now[:depth])
        return means

    def drop_model(self) -> DropModel:
        depth = min(self._depth(LOOKS), _MOST_MODELLED * self._rounds_a_look)
        return DropModel([*self.records.values(), *self._skipped], depth)

    def steps(self) -> Steps:
        yield from self._check_outcomes()
        if self._outcomes_fell and any(record.has_stale_loss for record in self.records.values()):
            yield from self._check_live()
        yield from self._check_limits([record for record in self.records.values() if record.now])

    def _check_outcomes(self) -> Steps:
        yield from self._run(dict.fromkeys(self.records.values(), self.settings.repeat))
        measured = [record for record in self.records.values() if record.now]
        # A recording of a failure cannot show a break, so the next one is replayed.
        while untold := [r for r in measured if r.repeats_a_miss(r.first_informative) and self._unused(r)]:
            if not self._may_go_on():
                break
            yield from self._run(dict.fromkeys(untold, 1))
        self._choose_suspects(measured)
        self._look(measured, 0)
        # The cheap questions come first, and their trials serve the later ones.
        yield from self._follow_up_briefly()
        yield from self._follow_up_to_the_end(len(measured) * (LOOKS - 1))
        yield from self._sweep(measured)
        yield from self._follow_up_to_the_end(LONGEST_STREAK, may_pay=True)
        if self.regressed:
            yield from self._confirm_names()
        elif any(record.given_up for record in self.records.values()):
            self.doubts.add(Doubt.ERRORS)
        elif lost := [standing for standing in self.standings.values() if standing.lost]:
            provable = all(standing.needed is not None for standing in lost) and not self.settings.offline
            self.doubts.add(Doubt.MAX_TRIALS if provable else Doubt.THIN_BASELINE)

    def _check_live(self) -> Steps:
        """The replies may have gone out of date, so live trials must prove the drop or rule it out."""
        self.stale, settings = list(self.records.values()), self.settings
        recordings = [each for record in self.stale for each in record.replays()]
        kept = sum(each.now[0] for each in recordings) / sum(each.recorded for each in recordings)
        if settings.offline:
            self.general_drop, self.standings, self.doubts = False, {}, {Doubt.STALE_REPLIES}
            return
        drop = settings.min_drop or round(min(max(1 - kept, settings.target_drop), _LARGE_DROP), 2)
        self._begin(replace(settings, replay=False, min_drop=drop))
        yield from self._check_outcomes()
        if Doubt.MIN_DROP in self.doubts and not settings.min_drop:
            self.doubts ^= {Doubt.MIN_DROP, Doubt.STALE_REPLIES}

    def _depth(self, look: int) -> int:
        """The trials of each task that a look takes in."""
        return self.settings.repeat + look * self._rounds_a_look

    def _choose_suspects(self, measured: list[TaskRecord]) -> None:
        """The budget for single tasks is shared among those that fell short.

        Under replay it may go to just the ones that changed, at the price of the recordings that showed it.
        """
        short = [r for r in measured if min(r.now[0], r.now[r.first_informative]) < PASS]
        self._suspects = [
            r for r in short if r.now[r.first_informative] < PASS and not r.is_identical(r.first_informative)
        ]
        has_none_to_spare = any(len(record.baseline) == 1 for record in self._suspects)
        self._whole_baselines = has_none_to_spare or len(short) <= 2 * len(self._suspects)
        counted = short if self._whole_baselines else self._suspects
        # A skipped task is counted as though it had failed, since nothing shows that it would not have.
        self.threshold = max(1, len(counted) + len(self._skipped)) / self.settings.task_budget
        self._review(self._suspects)

    def _for_follow_up(self, record: TaskRecord) -> TaskRecord:
        return record.for_follow_up(whole_baseline=self._whole_baselines or len(record.baseline) == 1)

    def _replays(self, record: TaskRecord) -> bool:
        """A task whose first trial left the record at once is run as in a live gate."""
        return self.settings.replay and (record.is_paired or not record.now or self.settings.offline)

    def _unused(self, record: TaskRecord) -> int:
        """The recordings that it has yet to replay."""
        is_open = self._replays(record) and not record.given_up
        return max(0, len(record.baseline) - record.replays_started) if is_open else 0

    def _follow_up_room(self, record: TaskRecord, *, may_pay: bool) -> int:
        """A task that never diverged goes live last of all, and only to prove a break."""
        if record.given_up:
            return 0
        unused = self._unused(record)
        needs_live = may_pay and not unused and self.standings[record.task].lost
        is_limited = self.settings.offline or (record.was_free and not needs_live)
        return unused if is_limited else self._trials_left or 1

    def _run(self, wanted: Mapping[TaskRecord, int], *, reuse: bool = False) -> Steps:
        """One batch, as much of it as `max_trials` allows.

        A task that has replayed all of its recordings goes live, or with `reuse` starts on them again.
        """
        turns = range(max(wanted.values(), default=0))
        records = [record for turn in turns for record, count in wanted.items() if turn < count]
        batch = [(record, self._next_recording(record, reuse)) for record in records[: self._trials_left]]
        if not batch:
            return
        slots = []
        for record, index in batch:
            self._repeats[record.task] += 1
            recording = None if index is None else record.observed_before[index].repeat
            slots.append(Slot(record.task, self._repeats[record.task], recording))
        self._trials_left -= len(slots)
        trials = yield slots
        for (record, index), trial in zip(batch, trials, strict=True):
            record.add(trial, index)
            # The default limit is there to bound the bill.
            if reuse and trial and not self.settings.max_trials and record.is_free(len(record.now) - 1):
                self._trials_left += 1
        self._review(record for record in wanted if record.task in self.standings)

    def _next_recording(self, record: TaskRecord, reuse: bool) -> int | None:
        if not (self._unused(record) or (reuse and self._replays(record))):
            return None
        record.replays_started += 1
        return (record.replays_started - 1) % len(record.baseline)

    def _review(self, records: Iterable[TaskRecord]) -> None:
        for record in records:
            if record.task not in self.standings or not self.standings[record.task].proven:
                self.standings[record.task] = task_standing(self._for_follow_up(record), self.threshold)

    def _open_suspects(self, *, may_pay: bool = False) -> list[tuple[TaskRecord, TaskStanding, int]]:
        """Each with the number of trials that it may still have."""
        suspects = (
            (r, self.standings[r.task], self._follow_up_room(r, may_pay=may_pay)) for r in self._suspects
        )
        return [
            (r, it, room) for r, it, room in suspects if room and (it.lost or it.promising) and not it.proven
        ]

    def _may_go_on(self) -> bool:
        if not self._trials_left and not self.regressed:
            self.doubts.add(Doubt.MAX_TRIALS)
        return bool(self._trials_left) and not self.regressed

    def _follow_up_briefly(self) -> Steps:
        """Run each task that fell short until it recovers, which is usually at once."""
        while wanted := {
            record: min(_stride(record, standing), _SHORT_STREAK - len(record.now), room)
            for record, standing, room in self._open_suspects()
            if len(record.now) < _SHORT_STREAK
        }:
            if not self._may_go_on():
                return
            yield from self._run(wanted)

    def _follow_up_to_the_end(self, most_needed: int, *, may_pay: bool = False) -> Steps:
        """One proof is enough, so only the task that is nearest to one is run."""
        while within_reach := [
            (record, standing, room)
            for record, standing, room in self._open_suspects(may_pay=may_pay)
            if standing.promising and (standing.needed or 0) <= min(most_needed, self._trials_left)
        ]:
            if not self._may_go_on():
                return
            record, standing, room = max(within_reach, key=lambda suspect: suspect[1].ratio)
            yield from self._run({record: min(room, _stride(self._for_follow_up(record), standing))})

    def _confirm_names(self) -> Steps:
        """The run has regressed. A trial or two more keeps the tasks that were only unlucky off the list."""
        lost = {record: room for record, standing, room in self._open_suspects() if standing.lost}
        if len(lost) <= _MOST_TO_CONFIRM:
            yield from self._run({r: min(room, _TRIALS_TO_NAME - len(r.now)) for r, room in lost.items()})

    def _is_chosen(self, record: TaskRecord, look: int) -> bool:
        """Whether the task takes part in this look only if it does not mostly fail in the baseline."""
        is_long = len(self.records) > _SMALL_SUITE or self._rounds_a_look > 1
        saves_money = is_long and len(record.baseline) >= DEEP_ENOUGH and not record.is_free(0)
        return self.settings.quick or (look > 0 and saves_money)

    def _look(self, records: Iterable[TaskRecord], look: int) -> None:
        self.last_look = PermutationTest(
            TaskCredits.of(record, self._swept(record), chosen=self._is_chosen(record, look))
            for record in records
        )
        self.general_drop = self.last_look.significant(self.settings.suite_budget(look))

    def _swept(self, record: TaskRecord) -> int:
        """How many of the task's trials the sweep has asked for. It never depends on their credits.

        A task gets as many paid trials as in a live gate, and free ones until it has had those.
        """
        allowed = self._depth(self._paid_look)
        count = paid = 0
        while count < self._free_rounds and paid < allowed and record.is_paired:
            if count >= len(record.now):
                return max(count + 1, allowed)
            paid += not record.is_free(count)
            count += 1
        return max(count, allowed)

    def _behind(self, records: Iterable[TaskRecord], depth: int | None = None) -> dict[TaskRecord, int]:
        """The trials that each task lacks for that depth, or for the sweep."""
        lacking = ((r, (depth or self._swept(r)) - len(r.now)) for r in records if not r.given_up)
        return {record: count for record, count in lacking if count > 0}

    def _leans(self, p_value: float) -> bool:
        """Whether replays point to a drop that is too small for the target, but not for them to see."""
        assert self.last_look
        return (
            any(record.is_paired for record in self.records.values())
            and self.last_look.significant(p_value)
            and not self.drop_model().rules_out(_SMALL_DROP * self.settings.target_drop)
        )

    def _sweep(self, measured: list[TaskRecord]) -> Steps:
        """Run the tasks again, steady ones first, until a general drop is proven or ruled out."""
        swept = [r for r in measured if not (self._is_chosen(r, 1) and mostly_fails(r.baseline))]
        swept.sort(key=lambda record: -record.usual_in_baseline / len(record.baseline))
        target, required = self.settings.target_drop, self.settings.min_drop is not None

        def is_open() -> bool:
            has_cause = required or any(record.fell_short for record in swept)
            return has_cause and not self.drop_model().rules_out(target)

        def is_worth_paying() -> bool:
            return is_open() or self._leans(_WORTH_PAYING)

        for look in range(1, LOOKS):
            if self.regressed:
                return
            reached = self._paid_look, self._free_rounds
            yield from self._replay_free(swept, look)
            yield from self._run_paid(swept, is_worth_paying)
            if (self._paid_look, self._free_rounds) == reached:
                break
            self._look((record for record in swept if not record.given_up), look)
        assert self.last_look
        if self.regressed or self._paid_look < LOOKS - 1 or not is_open():
            return
        if required:
            self.doubts.add(Doubt.MIN_DROP)
        elif (
            median_low(len(record.baseline) for record in swept) < DEEP_ENOUGH
            or self.last_look.significant(_SUSPICIOUS)
            or self.drop_model().points_to(_LARGE_DROP)
        ):
            self.doubts.add(Doubt.THIN_BASELINE)

    def _replay_free(self, swept: list[TaskRecord], look: int) -> Steps:
        """Replay each recording until a small drop is ruled out, and again while the results lean to one."""
        free = [record for record in swept if record.is_paired]
        if not free:
            return
        lap = max(len(record.baseline) for record in free)
        most = min(_LAPS * lap, max(2 * lap, _FREE_TRIALS // len(free)))
        rounds = max(self._depth(look), round(_FREE_SHARES[look] * most))
        small_drop, leans = _SMALL_DROP * self.settings.target_drop, self._leans(_WORTH_REPLAYING)
        while self._free_rounds < (rounds if leans else min(rounds, lap)):
            if not leans and DropModel([it for it in free if it.was_free], 0).rules_out(small_drop):
                return
            self._free_rounds += 1
            while behind := self._behind(free):
                if len(behind) > self._trials_left or self.regressed:
                    self._free_rounds -= 1
                    return
                yield from self._run(behind, reuse=True)

    def _run_paid(self, swept: list[TaskRecord], is_worthwhile: Callable[[], bool]) -> Steps:
        """Bring the tasks to the depth of the next look, unless the question is settled on the way."""
        batch, each = max(8, len(swept) // 4), max(1, self._rounds_a_look // 3)
        if not is_worthwhile():
            return
        self._paid_look += 1
        while behind := self._behind(swept):
            if not is_worthwhile() or not self._may_go_on():
                self._paid_look -= 1
                return
            order = sorted(behind, key=lambda record: -behind[record])
            yield from self._run({record: min(each, behind[record]) for record in order[:batch]}, reuse=True)

    def _check_limits(self, measured: list[TaskRecord]) -> Steps:
        """Run every task again while a limit is neither proven to be exceeded nor clearly kept."""
        undecided = dict(self.settings.limits)
        for look in range(LOOKS):
            while look and (behind := self._behind(measured, self._depth(look))):
                if not self._may_go_on():
                    return
                yield from self._run(behind, reuse=True)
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
