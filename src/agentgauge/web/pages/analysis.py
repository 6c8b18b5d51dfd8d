"""Runs against each other, and over time."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from agentgauge.model.run import RunListing
from agentgauge.regression.compare import MatrixRow
from agentgauge.reports.trial_view import TrialView
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.web.charts import cost_chart
from agentgauge.web.console import OptionalOrdinal, Ordinal, TheConsole
from agentgauge.web.pages.runs import LIMITS
from agentgauge.web.rendering import Paging, render
from agentgauge.web.services.errors import NotFound
from agentgauge.web.services.results import MAX_COMPARED, find_trial, is_measured

router = APIRouter()
_TREND_RUNS = 50
_OFFERED_RUNS = 30


def _latest_of_each(listings: Iterable[RunListing], suite: str) -> list[RunListing]:
    """Of each agent and model, from listings that are newest first."""
    latest: dict[tuple[str, str | None], RunListing] = {}
    for listing in listings:
        if listing.run.suite == suite:
            latest.setdefault((listing.run.agent, listing.run.model), listing)
    # Beside real agents, a bundled script is only noise.
    return [listing for listing in latest.values() if not listing.run.scripted] or list(latest.values())


def _worth_comparing(measured: list[RunListing]) -> list[str]:
    """The agents on the suite that ran last; where there is only one, its last two runs."""
    if not measured:
        return []
    suite = measured[0].run.suite
    chosen = _latest_of_each(measured, suite)[:4]
    if len(chosen) < 2:
        on_suite = [listing for listing in measured if listing.run.suite == suite]
        chosen = sorted(on_suite, key=lambda listing: listing.run.agent != chosen[0].run.agent)[:2]
    return [listing.run.id for listing in chosen]


def _spread(row: MatrixRow) -> float:
    rates = [cell.passed / cell.trials if cell and cell.trials else None for cell in row.cells]
    known = [rate for rate in rates if rate is not None]
    return max(known) - min(known) if known else 0.0


@router.get("/compare")
def compare_page(
    request: Request,
    console: TheConsole,
    run: Annotated[list[str], Query(default_factory=list)],
    baseline: str = "",
    show: Literal["all", "differences"] = "all",
    search: str = "",
    page: Ordinal = 1,
) -> Response:
    listings = console.results.all().runs
    chosen = set(run or _worth_comparing(list(filter(is_measured, listings))))
    ids = sorted(chosen, key=lambda run_id: (run_id != baseline, run_id))
    offered = [each for index, each in enumerate(listings) if index < _OFFERED_RUNS or each.run.id in chosen]
    values: dict[str, Any] = {"offered": offered, "ids": ids, "most": MAX_COMPARED}
    if len(ids) < 2:
        return render(request, "compare.html", comparison=None, **values)
    comparison = console.results.compare(ids)
    rows = [row for row in comparison.matrix if search.strip().lower() in row.task.lower()]
    rows = [row for row in rows if show == "all" or _spread(row)]
    paging = Paging.of(page, 100, len(rows))
    compared = [console.results.listing(run_id) for run_id in ids]
    return render(
        request,
        "compare.html",
        comparison=comparison,
        compared=compared,
        rows=sorted(rows, key=_spread, reverse=True)[paging.start : paging.end],
        paging=paging,
        query={"show": show, "search": search},
        costs=cost_chart(compared),
        alike=console.results.alike(compared),
        **values,
    )


def _side(run: RunFile, task: str, repeat: int | None) -> dict[str, object]:
    """Unless a repeat is named, one that failed says the most."""
    rows = list(run.rows(TrialQuery(task=task, order="failures_first", limit=20)))
    if not rows:
        raise NotFound("This run has no such trial of {task}.", task=task[:200])
    view = TrialView(run, find_trial(run, task, repeat or rows[0].repeat), LIMITS)
    return {"view": view, "repeats": sorted(rows, key=lambda row: row.repeat)}


@router.get("/compare/traces")
def traces_page(
    request: Request,
    console: TheConsole,
    task: str,
    a: str,
    b: str,
    a_repeat: OptionalOrdinal = None,
    b_repeat: OptionalOrdinal = None,
) -> Response:
    with console.results.open(a) as first, console.results.open(b) as second:
        sides = {"a": _side(first, task, a_repeat), "b": _side(second, task, b_repeat)}
        return render(request, "traces.html", task=task, sides=sides)


@router.get("/trend")
def trend_page(request: Request, console: TheConsole, agent: str = "", suite: str = "") -> Response:
    measured = list(filter(is_measured, console.results.all().runs))
    if not measured:
        return render(request, "trend.html", points=[])
    agents = sorted({listing.run.agent for listing in measured})
    agent = agent if agent in agents else measured[0].run.agent
    suites = list(dict.fromkeys(listing.run.suite for listing in measured if listing.run.agent == agent))
    suite = suite if suite in suites else suites[0]
    latest = _latest_of_each(measured, suite)[:12]
    return render(
        request,
        "trend.html",
        points=console.results.trend(agent, suite, _TREND_RUNS),
        query={"agent": agent, "suite": suite},
        agents=agents,
        suites=suites,
        costs=cost_chart(latest),
        alike=console.results.alike(latest),
    )
