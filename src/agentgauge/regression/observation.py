"""The values of one counted trial that the gate and a history keep."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from agentgauge.model.score import Verdict
from agentgauge.model.tally import credit_of
from agentgauge.model.trial import Trial
from agentgauge.store.reader import RunFile

MOST_TRIALS = 100  # of one task, in a baseline


class Observation(NamedTuple):
    """None where unknown."""

    credit: float
    cost_usd: float | None = None
    tokens: float | None = None
    seconds: float | None = None
    process: float | None = None
    other_usd: float | None = None
    """What the judge and a simulated user cost. Only a baseline's is needed, for the estimate."""
    repeat: int = 0
    replayed: bool = False
    """A reply came from its recording, so the two are not independent."""
    diverged: bool = False
    other_date: bool = False
    """It told the model another date than its recording did, and was answered from the record."""

    @classmethod
    def of(cls, trial: Trial) -> Self:
        agent, replay = trial.usage.agent, trial.replay
        return cls(
            credit=credit_of(trial.dimensions.outcome.score or 0.0, passed=trial.verdict is Verdict.PASS),
            cost_usd=_rounded(agent.cost_usd),
            tokens=None if agent.incomplete else agent.tokens or None,
            seconds=_rounded(trial.latency),
            process=_rounded(trial.dimensions.process.score),
            repeat=trial.repeat,
            replayed=bool(replay and replay.is_replayed),
            diverged=bool(replay and replay.divergence),
            other_date=bool(replay and replay.other_date),
        )


Trials = Mapping[str, Sequence[Observation]]
"""By task."""

STORED = ("cost_usd", "tokens", "seconds", "process", "other_usd")
"""The fields that a history holds beside the credits."""


def observations(run: RunFile) -> dict[str, list[Observation]]:
    """The first planned, counted trials of each task that has any, by their repeats."""
    found: dict[str, list[Observation]] = {}
    summary = run.summary
    user = (summary.usage.user.cost_usd or 0) / max(1, summary.total + summary.extra_trials)
    for task, repeat, passed, outcome, cost, tokens, seconds, process, judge in run.measurements():
        if len(trials := found.setdefault(task, [])) < MOST_TRIALS:
            trials.append(
                Observation(
                    credit=credit_of(outcome or 0.0, passed=passed),
                    cost_usd=_rounded(cost),
                    tokens=tokens or None,
                    seconds=_rounded(seconds) if summary.timed else None,
                    process=_rounded(process),
                    other_usd=_rounded((judge or 0) + user) or None,
                    repeat=repeat,
                )
            )
    return found


def columns(trials: Iterable[Observation]) -> dict[str, list[float | None]]:
    """The trials' values of each stored field that any of them has."""
    by_field = dict(zip(Observation._fields, map(list, zip(*trials, strict=True)), strict=False))
    return {name: by_field[name] for name in STORED if any(it is not None for it in by_field.get(name, ()))}


def _rounded(value: float | None) -> float | None:
    """Few digits keep a history's lines short. Every trial is rounded alike, so equal ones stay equal."""
    return value and float(f"{value:.5g}")
