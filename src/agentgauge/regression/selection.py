"""Picks the stored run to compare with. The gate, `trend` and the console all use this one rule."""

import math
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from agentgauge.model.run import RunListing

T = TypeVar("T")


class Wanted(NamedTuple):
    """The run that needs a counterpart."""

    suite: str
    tasks: Set[str]
    choices: dict[str, str] | None = None
    """Its model and variables, which tell the runs of a matrix apart."""


@dataclass(frozen=True, slots=True)
class RunChoice(Generic[T]):
    """A run file or a history line, with the facts that `pick` needs."""

    run: T
    penalty: int
    """0 for a sound run. Any run with a lower penalty is preferred."""
    whole_suite: bool | None
    suite: str | None = None
    tasks: Set[str] = frozenset()
    siblings: Sequence[dict[str, str]] = ()
    """The choices of the other runs of its matrix."""


def pick(runs: Iterable[RunChoice[T]], wanted: Wanted | None = None) -> T | None:
    """The first run that has every wanted task, or ran their whole suite; else the first with the most.

    So a debugging run of one task is passed over. In a matrix, the run with the wanted choices is preferred.
    Without `wanted`, only a run of the whole suite is complete.
    """
    best, best_rank = None, None
    for each in runs:
        complete, count, other_variant = each.whole_suite, len(each.tasks), False
        if wanted:
            count, other_variant = len(wanted.tasks & each.tasks), wanted.choices in each.siblings
            complete = count == len(wanted.tasks) or (complete and each.suite == wanted.suite)
        if complete and not each.penalty and not other_variant:
            return each.run
        rank = each.penalty, other_variant, -math.inf if complete else -count
        if best_rank is None or rank < best_rank:
            best, best_rank = each.run, rank
    return best


def by_trial_time(listings: Iterable[RunListing]) -> Iterator[RunListing]:
    """Reorder runs that come newest first, so that a rescored run stands just before its original."""
    rescored: dict[str, list[RunListing]] = {}  # by the original's id; ids sort by time
    for listing in listings:
        for deleted in sorted((run for run in rescored if run > listing.run.id), reverse=True):
            yield from rescored.pop(deleted)
        group = [*rescored.pop(listing.run.id, ()), listing]
        if listing.run.rescored_from:
            rescored.setdefault(listing.run.rescored_from, []).extend(group)
        else:
            yield from group
    for deleted in sorted(rescored, reverse=True):
        yield from rescored[deleted]
