"""The list of runs, one run, and one trial."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter, BackgroundTasks, Request, Response

from agentgauge.explain.forks import estimate
from agentgauge.model.errors import UsageError
from agentgauge.model.run import Cluster, RunListing
from agentgauge.model.trial import Trial
from agentgauge.reports.overview import run_state
from agentgauge.reports.trial_view import DisplayLimits, TrialView
from agentgauge.reports.words import Words
from agentgauge.store.labels import trial_key
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.web.console import Console, Offset, Ordinal, TheConsole
from agentgauge.web.rendering import Paging, language, render
from agentgauge.web.routes.runs import TheQuery, TheRun, TheTrial, get_step_search
from agentgauge.web.services.errors import NotFound
from agentgauge.web.services.judges import list_judges
from agentgauge.web.services.model_requests import RequestView, diverged_at, listed_requests
from agentgauge.web.services.results import MAX_COMPARED
from agentgauge.web.services.review import label_store
from agentgauge.web.services.series import Series, flaws, shown_model
from agentgauge.web.services.tasks import is_known_suite

router = APIRouter()
LIMITS = DisplayLimits(text=30_000, files=100, diff_lines=3000)
_RUNS_A_PAGE, _TRIALS_A_PAGE, _SHOWN_REPEATS = 50, 100, 20
RunOrder = Literal["started", "agent", "pass_rate", "score", "cost"]
_SORT_KEYS: dict[RunOrder, Callable[[RunListing], Any]] = {
    "started": lambda listing: listing.run.id,
    "agent": lambda listing: listing.run.agent,
    "pass_rate": lambda listing: listing.summary.pass_rate,
    "score": lambda listing: listing.summary.score,
    "cost": lambda listing: listing.summary.usage.agent.cost_usd,
}


def _searched_text(listing: RunListing) -> str:
    run = listing.run
    return " ".join(
        filter(None, (run.id, run.agent, shown_model(listing), run.label, run.suite, *run.options.vars))
    ).lower()


@router.get("/")
def runs_page(
    request: Request,
    console: TheConsole,
    agent: str = "",
    status: str = "",
    search: str = "",
    order: RunOrder | None = None,
    descending: bool = False,
    page: Ordinal = 1,
) -> Response:
    found = console.results.all()
    runs = [
        listing
        for listing in found.runs
        if agent in ("", listing.run.agent)
        and status in ("", run_state(listing).replace("waiting", "running"))
        and search.strip().lower() in _searched_text(listing)
    ]
    order, descending = order or "started", descending or order is None
    key = _SORT_KEYS[order]
    known = sorted((listing for listing in runs if key(listing) is not None), key=key, reverse=descending)
    if order in ("pass_rate", "score"):  # a rate of only some of the tasks does not rank among the others
        known.sort(key=lambda listing: bool(flaws(listing)))
    runs = known + [listing for listing in runs if key(listing) is None]
    paging = Paging.of(page, _RUNS_A_PAGE, len(runs))
    return render(
        request,
        "runs.html",
        found=found,
        runs=runs[paging.start : paging.end],
        paging=paging,
        agents=sorted({listing.run.agent for listing in found.runs}),
        going=any(listing.run.status == "running" for listing in found.runs),
        query={"agent": agent, "status": status, "search": search, "order": order, "descending": descending},
    )


def _with_shown_causes(query: TrialQuery, clusters: list[Cluster], _: Words) -> TrialQuery:
    """A search finds a cause by the words that the page shows, which are not those that are stored."""
    words = query.search.lower()
    found = (
        (each.failure.value, each.cause)
        for each in clusters
        if words and words in f"{_.code(each.failure)} · {_.reason(each.cause)}".lower()
    )
    return replace(query, found_causes=tuple(found))


def _judge_names(console: Console) -> list[str]:
    try:
        return [judge.name for judge in list_judges(console.project())]
    except UsageError:  # a config in mid-edit must not hide stored results
        return []


@router.get("/runs/{run_id}")
def run_page(
    request: Request,
    console: TheConsole,
    run_id: str,
    run: TheRun,
    query: TheQuery,
    afterwards: BackgroundTasks,
    page: Ordinal = 1,
) -> Response:
    overview = console.results.overview(run_id)
    query = _with_shown_causes(query, overview.clusters, Words(language(request)))
    paging = Paging.of(page, _TRIALS_A_PAGE, run.count(query))
    series, manifest = Series(console.results), console.results.listing(run_id).run
    if manifest.ended_at:  # its comparison is the usual next page
        afterwards.add_task(console.results.prepare_comparison, run_id)
    return render(
        request,
        "run.html",
        run_id=run_id,
        overview=overview,
        spent_usd=console.results.spent_together(manifest),
        previous=series.previous(manifest),
        together=series.started_together(manifest)[:MAX_COMPARED],
        in_task_bank=is_known_suite(console.started_with, manifest.suite),
        judges=_judge_names(console),
        rows=list(run.rows(replace(query, offset=paging.start, limit=paging.size))),
        query=query,
        paging=paging,
    )


@router.get("/runs/{run_id}/gate")
def gate_page(request: Request, console: TheConsole, run_id: str) -> Response:
    listing = console.results.listing(run_id)
    overview = console.results.overview(run_id)
    if (result := overview.gate_result) is None:
        raise NotFound("This run holds no result of a gate.")
    baseline = Series(console.results).baseline(listing.run)
    comparison = console.results.compare([baseline, run_id]) if baseline else None
    return render(
        request,
        "gate_page.html",
        run=listing.run,
        summary=listing.summary,
        result=result,
        cost_usd=listing.gate_cost_usd,
        divergences=overview.divergences,
        baseline=baseline and console.results.listing(baseline),
        pairing=comparison and comparison.pairings[0],
        paired={row.task for row in comparison.matrix if all(row.cells)} if comparison else (),
    )


def _replayed_run(console: Console, run: RunFile, trial: Trial) -> str | None:
    """The id of the run that answered the trial's requests, if that is stored here."""
    source = run.manifest.replayed_from
    return source if source and trial.replay and trial.replay.paired and console.results.has(source) else None


@router.get("/runs/{run_id}/trial")
def trial_page(request: Request, console: TheConsole, run_id: str, run: TheRun, trial: TheTrial) -> Response:
    earlier, later = run.neighbours(trial)
    nearby = TrialQuery(
        task=trial.task, limit=_SHOWN_REPEATS, offset=max(0, trial.repeat - _SHOWN_REPEATS // 2)
    )
    return render(
        request,
        "trial.html",
        run_id=run_id,
        view=TrialView(run, trial, LIMITS),
        task=run.task(trial.task),
        attempts=run.attempts(trial.task, trial.repeat),
        repeats=list(run.rows(nearby)),
        a_pass=next(run.rows(TrialQuery(task=trial.task, standing="pass", limit=1)), None),
        in_task_bank=is_known_suite(console.started_with, run.manifest.suite),
        label=label_store(run, console.results.folder).read().get(trial_key(trial)),
        requests=(requests := listed_requests(run.recording(trial))),
        diverged=diverged_at(requests, trial.replay),
        replayed=_replayed_run(console, run, trial),
        search=get_step_search(run, trial),
        search_usd=estimate(trial),
        earlier=earlier,
        later=later,
    )


@router.get("/runs/{run_id}/trial/requests")
def requests_page(
    request: Request, run_id: str, run: TheRun, trial: TheTrial, number: Ordinal = 1
) -> Response:
    recording = run.recording(trial)
    return render(
        request,
        "requests.html",
        run_id=run_id,
        run=run.manifest,
        trial=trial,
        view=RequestView(recording, number),
        requests=(requests := listed_requests(recording)),
        diverged=diverged_at(requests, trial.replay),
        limit=LIMITS.text,
    )


@router.get("/runs/{run_id}/trial/steps")
def steps_fragment(request: Request, run: TheRun, trial: TheTrial, start: Offset) -> Response:
    """The rest of a long trace, which its page fetches piece by piece."""
    return render(request, "steps.html", view=TrialView(run, trial, LIMITS), start=start)
