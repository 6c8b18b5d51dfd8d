"""Has one task broken?

The evidence is a likelihood ratio: how well "it used to reach this credit, and now never or seldom does"
explains the baseline and the follow-up trials, against the best that any unchanged task can explain them.
For an unchanged task the ratio ever exceeds x with probability at most 1/x, whatever its pass rate and
whenever the trials stop.

The first trial is left out of the ratio, because it chose the task for follow-up. In return the error
budget is shared only among the tasks that did not pass it, so each task that passes again makes a break
easier to prove.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from agentgauge.model.tally import PASS
from agentgauge.regression.gate.record import TaskRecord, reaching
from agentgauge.stats.beta import log_beta

_NEVER = 0.8  # the weight of "never" beside "seldom"
_SELDOM = 3  # a seldom reached credit is reached at a rate drawn from Beta(1, 3)
_EACH_MISS = 0.25  # a baseline's weight falls by at most this factor for each trial that missed the credit

HORIZON = 40
"""A task is followed up only while this many trials like those so far would prove it broken..."""
LONGEST_STREAK = 200
"""...or this many, where it never missed in the baseline and always misses now."""


@dataclass(frozen=True, slots=True)
class TaskStanding:
    ratio: float = 0.0
    proven: bool = False
    promising: bool = False
    """More trials could prove it."""
    lost: bool = False
    """No trial has reached a credit that the baseline reached always, or often enough to prove a break."""
    needed: int | None = None
    """The further misses that would prove it, where it is lost and a proof is within reach."""


def task_standing(record: TaskRecord, threshold: float) -> TaskStanding:
    """`threshold` is the ratio that proves a break."""
    trials, follow_ups, goal = len(record.baseline), record.now[1:], math.log(threshold)
    best, promising, lost, streaks = -math.inf, False, False, []
    for bar, reached in _bars(record):
        if not record.now or record.now[0] >= bar:
            continue
        shape = (bar == PASS, reached, trials)
        hits = reaching(bar, follow_ups)
        best = max(best, _log_ratio(*shape, hits, len(follow_ups)))
        if hits:
            expected = math.ceil(HORIZON * hits / len(record.now))
            promising |= len(follow_ups) < HORIZON and _log_ratio(*shape, expected, HORIZON) >= goal
        elif (streak := _proving_streak(*shape, goal)) is not None:
            streaks.append(streak)
        lost |= not hits and (reached == trials or bool(streaks))
    return TaskStanding(
        ratio=math.exp(min(best, 700)),
        proven=best >= goal,
        promising=promising or bool(streaks),
        lost=lost,
        needed=min(streaks) - len(follow_ups) if streaks else None,
    )


def is_watched(record: TaskRecord, threshold: float) -> bool:
    """Whether the gate would refuse to pass if this task always failed."""
    return task_standing(TaskRecord(record.task, record.baseline, [0.0]), threshold).lost


def _bars(record: TaskRecord) -> Iterator[tuple[float, int]]:
    """Each credit that more than half of the baseline reached, and how many trials did."""
    for bar in set(record.baseline) - {0.0}:
        if 2 * (reached := reaching(bar, record.baseline)) > len(record.baseline):
            yield bar, reached


@lru_cache(maxsize=4096)
def _proving_streak(is_pass: bool, reached: int, trials: int, goal: float) -> int | None:
    streaks = range((LONGEST_STREAK if reached == trials else HORIZON) + 1)
    streak = bisect_left(streaks, goal, key=lambda misses: _log_ratio(is_pass, reached, trials, 0, misses))
    return streak if streak in streaks else None


@lru_cache(maxsize=65536)
def _log_ratio(is_pass: bool, reached: int, trials: int, hits: int, follow_ups: int) -> float:
    """`reached` of the baseline's `trials` reached the credit, and `hits` of the `follow_ups`."""
    misses = follow_ups - hits
    if hits * trials >= reached * follow_ups:
        return -math.inf
    broken = math.log(1 - _NEVER) + log_beta(1 + hits, _SELDOM + misses) - log_beta(1, _SELDOM)
    if not hits:
        broken = math.log(_NEVER + math.exp(broken))
    if is_pass:
        passes, total = reached + hits, trials + follow_ups
        unchanged = (
            math.log(math.comb(trials, reached))
            + passes * math.log(passes / total)
            + (total - passes) * math.log(1 - passes / total)
        )
    else:
        # This bar was read off the baseline, so only ranks count: it is the `reached`-th best of its trials.
        below = trials - reached + 1
        unchanged = log_beta(reached + hits, below + misses) - log_beta(reached, below)
    return _log_weight(reached, trials) + broken - unchanged


def _log_weight(reached: int, trials: int) -> float:
    """The share of a task's error budget that goes to this baseline. Over all majorities they sum to 1."""
    decay = max(_EACH_MISS, 1 - 10 / trials)
    majorities = (trials + 1) // 2
    return (trials - reached) * math.log(decay) + math.log((1 - decay) / (1 - decay**majorities))
