"""A gate's cost, tokens, time and process score against the baseline's, and its estimate, in words."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from agentgauge.model.gate import GateEstimate, GateVerdict, Measure, MeasureChange
from agentgauge.reports.words import ENGLISH, Words
from agentgauge.support.formatting import count, dollars, duration, percent, score
from agentgauge.support.output import quantity

_FORMATS: dict[Measure, Callable[[float], str]] = {
    "cost_usd": dollars,
    "tokens": lambda tokens: count(round(tokens)),
    "seconds": duration,
    "process": score,
}


class MeasureRow(NamedTuple):
    title: str
    baseline: str
    now: str
    change: str
    note: str
    name: Measure
    finding: str | None

    @property
    def text(self) -> str:
        change, note = self.change and f" ({self.change})", self.note and f" — {self.note}"
        values = (
            self.now if self.baseline == self.now and not self.change else f"{self.baseline} → {self.now}"
        )
        return f"{self.title}: {values}{change}{note}"


def measure_rows(result: GateVerdict, _: Words = ENGLISH) -> Iterator[MeasureRow]:
    """Cost, tokens and time, known or not; and the process score where there is one, or a limit on it."""
    titles: dict[Measure, str] = {
        "cost_usd": _("Cost per trial"),
        "tokens": _("Tokens per trial"),
        "seconds": _("Time per trial"),
        "process": _("Process score"),
    }
    for name, measure in result.measures.items() if result.trials else ():
        if name == "process" and (measure.baseline, measure.now, measure.limit) == (None, None, None):
            continue
        sides = (measure.baseline, measure.now)
        before, now = (_("unknown") if value is None else _FORMATS[name](value) for value in sides)
        notes = [_finding(measure, _)] if measure.limit is not None else []
        if 0 < measure.tasks < result.compared:
            notes.append(_("known for {n} of {total} tasks", n=measure.tasks, total=result.compared))
        if result.replay and name == "cost_usd" and measure.now:
            notes.append(_("replayed requests are counted at their price"))
        if result.replay and name == "seconds" and measure.tasks < result.compared:
            notes.append(_("replayed trials are not timed"))
        change = "" if measure.change is None else _change(measure.change)
        yield MeasureRow(titles[name], before, now, change, "; ".join(notes), name, measure.finding)


def _change(share: float) -> str:
    if share >= 2:
        return f"×{share + 1:,.1f}".removesuffix(".0")
    return ("−" if share < 0 else "+") + percent(abs(share))


def _finding(measure: MeasureChange, _: Words) -> str:
    assert measure.limit is not None
    limit = f"{measure.limit * 100:+g}%".replace("-", "−")
    match measure.finding:
        case "exceeded":
            return _("past the limit of {limit} (p ≤ {p})", limit=limit, p=f"{measure.p_value:.2g}")
        case "unsettled":
            return _("past the limit of {limit}, but not proven", limit=limit)
        case "chance":
            return _("past the limit of {limit}, but within chance of the baseline", limit=limit)
        case "unknown":
            return _("too little is known to hold the limit of {limit}", limit=limit)
    return _("within the limit of {limit}", limit=limit)


def unknown_causes(result: GateVerdict, _: Words) -> Iterator[str]:
    """For each limit that could not be held, what is needed."""
    needs: dict[Measure, str] = {
        "cost_usd": _("--max-cost-increase needs each trial's usage and price, now and in the baseline."),
        "seconds": _("--max-time-increase needs a baseline that holds its trials' times."),
        "process": _("--max-process-drop needs each trial to be graded by the baseline's judge."),
    }
    for name, measure in result.measures.items():
        if measure.finding == "unknown":
            yield needs[name]


def estimate_text(estimate: GateEstimate) -> str:
    usual = _amount(estimate.trials, estimate.cost_usd)
    most = _amount(estimate.max_trials, estimate.max_cost_usd)
    unknown = " The cost is unknown." if estimate.cost_usd is None else ""
    if estimate.replay:
        return f"Estimate: free if no request changed, about {usual} if all did, and at most {most}.{unknown}"
    return f"Estimate: about {usual} if the agent is no worse, and at most {most}.{unknown}"


def _amount(trials: int, cost: float | None) -> str:
    return quantity(trials, "trial") + ("" if cost is None else f" and {dollars(cost)}")
