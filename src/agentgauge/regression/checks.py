"""Which checks fell or rose between two runs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean

from agentgauge.model.gate import CheckChange
from agentgauge.stats.paired import Samples, stratified_interval
from agentgauge.store.reader import RunFile

Credits = Mapping[str, Mapping[str, Sequence[float]]]
"""By task and then by check, what each trial earned."""


def check_credits(run: RunFile) -> dict[str, dict[str, list[float]]]:
    found: dict[str, dict[str, list[float]]] = {}
    for tally in run.check_tallies():
        found.setdefault(tally.task, {})[tally.name] = tally.credits
    return found


def paired_changes(before: Credits, after: Credits, tasks: Iterable[str]) -> list[CheckChange]:
    samples: dict[str, list[Samples]] = {}
    for task in tasks:
        for name, credits in after.get(task, {}).items():
            if earlier := before.get(task, {}).get(name):
                samples.setdefault(name, []).append((earlier, credits))
    return _changes(samples, paired=True)


def unpaired_changes(before: Credits, after: Credits) -> list[CheckChange]:
    """For two sets of conversations that were held to the same checks. Each task is one observation."""
    pools: dict[str, tuple[list[float], list[float]]] = {}
    for side, run in enumerate((before, after)):
        for checks in run.values():
            for name, credits in checks.items():
                pools.setdefault(name, ([], []))[side].append(fmean(credits))
    return _changes({name: [pair] for name, pair in pools.items() if all(pair)}, paired=False)


def _changes(samples: Mapping[str, Collection[Samples]], *, paired: bool) -> list[CheckChange]:
    # A check that never varies within a task cannot be named by chance, so it does not widen the others.
    looked_at = sum(any(len({*old, *new}) > 1 for old, new in pairs) for pairs in samples.values())
    changes = []
    for name, pairs in samples.items():
        interval = stratified_interval(pairs, shares=True, among=max(1, looked_at))
        changes.append(
            CheckChange(
                check=name,
                before=fmean(fmean(old) for old, _ in pairs),
                after=fmean(fmean(new) for _, new in pairs),
                low=interval.low,
                high=interval.high,
                direction="worse" if interval.high < 0 else "better" if interval.low > 0 else "unclear",
                tasks=len(pairs) if paired else 0,
            )
        )
    return sorted(changes, key=lambda change: (change.direction != "worse", change.after - change.before))
