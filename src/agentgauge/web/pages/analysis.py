"""Runs against each other, and over time."""

from collections import ChainMap
from operator import attrgetter
from statistics import fmean
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from agentgauge.model.run import RunListing, TrialRow
from agentgauge.model.text import is_generated, task_name
from agentgauge.regression.compare import Comparison, MatrixRow
from agentgauge.reports.trial_view import TrialView
from agentgauge.store.reader import RunFile, Standing, TrialQuery
from agentgauge.web.alignment import Alignment
from agentgauge.web.charts import CostPoint, cost_chart
from agentgauge.web.console import OptionalOrdinal, Ordinal, TheConsole
from agentgauge.web.pages.runs import LIMITS
from agentgauge.web.rendering import Paging, render
from agentgauge.web.services.errors import NotFound
from agentgauge.web.services.results import find_trial
from agentgauge.web.services.series import Series, flaws, model_name, series_name

router = APIRouter()
_TREND_RUNS, _CHARTED_AGENTS = 50, 12
_OFFERED_RUNS, _SUGGESTED_RUNS = 30, 4
_ROWS_A_PAGE = 100
_SHOWN_REPEATS = 20
_BEST_FIRST: tuple[Standing, ...] = ("pass", "partial", "fail", "error")
_WORST_FIRST: tuple[Standing, ...] = ("fail", "partial", "pass", "error")


def _worth_comparing(series: Series) -> list[str]:
    """The agents on the suite that ran last; where there is only one, its run and the one before."""
    if not series.measured:
        return []
    suite = series_name(series.representative(series.measured).run)
    chosen = series.representatives(suite)[:_SUGGESTED_RUNS]
    ids = [listing.run.id for listing in chosen]
    return ids if len(ids) > 1 else [*ids, *filter(None, [series.previous(chosen[0].run)])]


def _spread(row: MatrixRow) -> tuple[float, float, bool]:
    """How far the runs differ on a task: in pass rate, in score, and in whether it counted at all."""
    cells = [cell for cell in row.cells if cell and cell.trials]
    rates = [cell.passed / cell.trials for cell in cells] or [0]
    scores = [cell.score or 0 for cell in cells] or [0]
    return max(rates) - min(rates), round(max(scores) - min(scores), 9), 0 < len(cells) < len(row.cells)


def _paired_costs(comparison: Comparison, compared: list[RunListing]) -> list[CostPoint]:
    """Each run's score and cost on the tasks that are the same in all, and that all measured."""
    rows = [
        row.cells
        for row in comparison.matrix
        if not row.changed and all(cell and cell.trials for cell in row.cells)
    ]

    def mean(column: int, name: str) -> float | None:
        values = [getattr(cells[column], name) for cells in rows]
        return fmean(values) if values and None not in values else None

    return [
        CostPoint(listing.run, None, None, ["never_started"])
        if listing.summary.never_started
        else CostPoint(listing.run, mean(column, "score"), mean(column, "cost_usd"))
        for column, listing in enumerate(compared)
    ]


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
    series = Series(console.results)
    chosen = set(run or _worth_comparing(series))
    ids = sorted(chosen, key=lambda run_id: (run_id != baseline, series.origin(run_id), run_id))
    offered = [
        each for index, each in enumerate(series.listings) if index < _OFFERED_RUNS or each.run.id in chosen
    ]
    values: dict[str, Any] = {"offered": offered, "ids": ids, "baseline": baseline}
    if len(ids) < 2:
        return render(request, "compare.html", comparison=None, **values)
    comparison = console.results.compare(ids)
    rows, titles = comparison.matrix, ChainMap(*map(console.results.titles, ids))
    if words := search.strip().lower():
        rows = [row for row in rows if words in f"{row.task} {titles[row.task]}".lower()]
    rows = [row for row in rows if show == "all" or row.changed or any(_spread(row))]
    paging = Paging.of(page, _ROWS_A_PAGE, len(rows))
    rows = sorted(rows, key=_spread, reverse=True)[paging.start : paging.end]
    captions = {row.task: titles[row.task] if is_generated(row.task) else "" for row in rows}
    compared = [console.results.listing(run_id) for run_id in ids]
    return render(
        request,
        "compare.html",
        comparison=comparison,
        compared=compared,
        rows=rows,
        captions=captions,
        name_of=lambda task: task_name(task, titles.get(task, "")),
        paging=paging,
        query={"show": show, "search": search},
        costs=cost_chart(_paired_costs(comparison, compared)),
        **values,
    )


def _extreme(run: RunFile, task: str, *, best: bool) -> TrialRow:
    """The run's best or worst trial of the task. An error is chosen only where there is nothing else."""
    for standing in _BEST_FIRST if best else _WORST_FIRST:
        for row in run.rows(
            TrialQuery(task=task, standing=standing, order="score", descending=best, limit=1)
        ):
            return row
    raise NotFound("This run has no such trial of {task}.", task=task[:200])


def _merit(run: RunFile, task: str) -> tuple[float, float]:
    """The task's pass rate and score."""
    tallies = [tally for tally in run.tallies(task=task, with_extra=True) if tally.trials]
    return (tallies[0].passed / tallies[0].trials, tallies[0].score or 0) if tallies else (0, 0)


@router.get("/compare/traces")
def traces_page(
    request: Request,
    console: TheConsole,
    task: str,
    a: str,
    b: str,
    run: Annotated[list[str], Query(default_factory=list)],
    a_repeat: OptionalOrdinal = None,
    b_repeat: OptionalOrdinal = None,
    page: Ordinal = 1,
) -> Response:
    """Unless repeats are named, the better run's best trial stands beside the other's worst.

    `run` names all the runs of the comparison to lead back to.
    """
    with console.results.open(a) as first, console.results.open(b) as second:
        fell = _merit(first, task) >= _merit(second, task)
        views = {
            side: TrialView(
                stored, find_trial(stored, task, repeat or _extreme(stored, task, best=best).repeat), LIMITS
            )
            for side, stored, repeat, best in (
                ("a", first, a_repeat, fell),
                ("b", second, b_repeat, not fell),
            )
        }
        repeats = {
            side: list(view.run.rows(TrialQuery(task=task, limit=_SHOWN_REPEATS)))
            for side, view in views.items()
        }
        alignment = Alignment(views["a"], views["b"])
        paging = Paging.of(page, _ROWS_A_PAGE, len(alignment.rows))
        return render(
            request,
            "traces.html",
            task=task,
            views=views,
            repeats=repeats,
            alignment=alignment,
            paging=paging,
            ids=run or [a, b],
        )


@router.get("/trend")
def trend_page(
    request: Request, console: TheConsole, agent: str = "", suite: str = "", model: str = "", like: str = ""
) -> Response:
    """`like` names a run whose like are to make the line."""
    series = Series(console.results)
    listings, query, options = series.measured, {}, {}
    if not listings:
        return render(request, "trend.html", points=[])
    for name, wanted, value_of in (
        ("agent", agent, attrgetter("agent")),
        ("suite", suite, series_name),
        ("model", model, model_name),
    ):
        groups: dict[str, list[RunListing]] = {}
        for listing in listings:
            groups.setdefault(value_of(listing.run), []).append(listing)
        usual = value_of(series.representative(listings).run)
        query[name], options[name] = wanted if wanted in groups else usual, sorted(groups)
        listings = groups[query[name]]
    latest = series.representatives(query["suite"])[:_CHARTED_AGENTS]
    costs = [
        CostPoint(each.run, None, None, flaws(each))
        if flaws(each)
        else CostPoint(each.run, each.summary.score, console.results.figures(each.run.id).cost_per_trial)
        for each in latest
    ]
    return render(
        request,
        "trend.html",
        points=series.trend(listings, _TREND_RUNS, like),
        query=query,
        options=options,
        costs=cost_chart(costs),
        comparable=series.comparable([each for each in latest if not flaws(each)]),
    )
