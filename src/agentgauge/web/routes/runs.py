"""Runs, their trials and their reports."""

import io
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.responses import StreamingResponse

from agentgauge.config.project import Project
from agentgauge.explain.stored import search_mark, stored_findings
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.explanation import StepFinding
from agentgauge.model.failure import Failure
from agentgauge.model.run import Cluster, RunListing, TrialRow
from agentgauge.model.settings import Language
from agentgauge.model.trace import Step
from agentgauge.model.trial import Trial
from agentgauge.regression.compare import Comparison
from agentgauge.reports.diff import FileDiff, file_diff
from agentgauge.reports.html_report import content_policy
from agentgauge.reports.overview import Overview
from agentgauge.reports.trial_view import telling_changes
from agentgauge.reports.words import Words
from agentgauge.reports.write import write_report
from agentgauge.stats.reliability import Statistics
from agentgauge.store.liveness import is_live, request_stop
from agentgauge.store.reader import Order, RunFile, Standing, TrialQuery
from agentgauge.support.formatting import dollars
from agentgauge.web.console import Limit, Offset, OptionalOrdinal, Ordinal, TheConsole
from agentgauge.web.rendering import language
from agentgauge.web.services.errors import NotFound, Refused
from agentgauge.web.services.judges import list_judges
from agentgauge.web.services.launching import (
    LaunchOrder,
    RescoreOrder,
    RunRequest,
    StepSearchOrder,
    cancel,
    launch,
    with_field_names,
)
from agentgauge.web.services.model_requests import (
    ListedRequest,
    RecordedRequest,
    find_request,
    listed_requests,
)
from agentgauge.web.services.results import RunList, find_trial
from agentgauge.web.services.series import Series, TrendPoint
from agentgauge.web.services.tasks import known_suite

router = APIRouter(tags=["runs"])
_MEDIA_TYPES = {"report.html": "text/html", "report.md": "text/markdown", "report.json": "application/json"}


class Started(Recorded):
    runs: list[str]


class RunDetail(RunListing):
    statistics: Statistics
    clusters: list[Cluster]


class TrialList(Recorded):
    total: int
    """Of those that match, before `offset` and `limit`."""
    trials: list[TrialRow]


class StepSearchState(Recorded):
    running: bool
    finding: StepFinding | None
    """Of the latest search that ended, unless that was left open and an earlier one was not."""


Budget = Annotated[float | None, Query(gt=0, allow_inf_nan=False)]


def _trial_query(
    task: str | None = None,
    standing: Standing | None = None,
    failure: Failure | None = None,
    cause: str | None = None,
    search: Annotated[str, Query(max_length=500)] = "",
    order: Order = "failures_first",
    descending: bool = False,
) -> TrialQuery:
    return TrialQuery(task, standing, failure, cause, search.strip(), order=order, descending=descending)


def _open_run(console: TheConsole, run_id: str) -> Iterator[RunFile]:
    with console.results.open(run_id) as run:
        yield run


TheRun = Annotated[RunFile, Depends(_open_run, scope="function")]


def _trial(run: TheRun, task: str, repeat: Ordinal = 1, attempt: OptionalOrdinal = None) -> Trial:
    return find_trial(run, task, repeat, attempt)


TheTrial = Annotated[Trial, Depends(_trial)]
TheQuery = Annotated[TrialQuery, Depends(_trial_query)]


@router.get("/runs")
def list_runs(
    console: TheConsole, agent: str | None = None, offset: Offset = 0, limit: Limit = 100
) -> RunList:
    """The stored runs, of the console and of the command line alike."""
    found = console.results.all()
    runs = [listing for listing in found.runs if agent in (None, listing.run.agent)]
    return RunList(runs=runs[offset : offset + limit], unreadable=found.unreadable)


@router.post("/runs", status_code=201)
def start_runs(console: TheConsole, request: RunRequest, caller: Request) -> Started:
    """Start one run for each agent and model, or a gate. The answer comes once the first has started."""
    project = console.project()
    # Refused here, where it costs no process.
    known_suite(project, request.suite)
    for agent in request.agents:
        project.agent(agent)
    if request.gate and (len(request.agents) > 1 or len(request.model) > 1):
        raise Refused("A gate tests one agent and model at a time.")
    return Started(runs=_launch(project, LaunchOrder(wanted=request, lang=language(caller))))


def _launch(project: Project, order: LaunchOrder) -> list[str]:
    try:
        return launch(project, order)
    except Refused:
        raise
    except UsageError as error:
        raise UsageError(with_field_names(str(error), Words(order.lang))) from None


@router.get("/runs/{run_id}")
def get_run(console: TheConsole, run_id: str) -> RunDetail:
    overview = console.results.overview(run_id)
    return RunDetail(
        run=overview.manifest,
        summary=overview.summary,
        statistics=overview.statistics,
        clusters=overview.clusters,
    )


@router.post("/runs/{run_id}/cancel", status_code=204)
def cancel_run(console: TheConsole, run_id: str) -> None:
    """The run ends within moments, and keeps its finished trials."""
    cancel(console.results, run_id)


@router.post("/runs/{run_id}/resume")
def resume_run(
    console: TheConsole,
    run_id: str,
    check_only: bool = False,
    budget_usd: Budget = None,
) -> Started:
    """Run the trials that are missing, or that met an infrastructure fault.

    `budget_usd` replaces the run's budget, which also covers the runs that were started with it. With
    `check_only` nothing starts, and a run that no budget would let resume is refused all the same.
    """
    run = console.results.listing(run_id).run
    budget, spent = budget_usd or run.options.budget_usd, console.results.spent_together(run)
    if budget and spent >= budget and not check_only:
        raise Refused(
            "{spent} of the budget of {budget} is spent. Raise the budget to resume.",
            spent=dollars(spent),
            budget=dollars(budget),
        )
    order = LaunchOrder(wanted=run.id, check_only=check_only, budget_usd=budget_usd)
    return Started(runs=launch(console.project(), order))


@router.post("/runs/{run_id}/rescore", status_code=201)
def rescore_run(console: TheConsole, run_id: str, caller: Request, judge: str | None = None) -> Started:
    """Start `agentgauge rescore`. `judge` is one of the project's, or `none`; by default the run's own."""
    project, run = console.project(), console.results.listing(run_id).run
    if not run.recorded:
        known_suite(project, run.suite)
    if judge not in (None, "none", *(each.name for each in list_judges(project))):
        raise NotFound("There is no judge {name}.", name=str(judge)[:200])
    wanted = RescoreOrder(original=run_id, judge=judge or run.options.judge)
    return Started(runs=_launch(project, LaunchOrder(wanted=wanted, lang=language(caller))))


@router.get("/runs/{run_id}/trials")
def list_trials(run: TheRun, query: TheQuery, offset: Offset = 0, limit: Limit = 100) -> TrialList:
    return TrialList(
        total=run.count(query), trials=list(run.rows(replace(query, offset=offset, limit=limit)))
    )


@router.get("/runs/{run_id}/trial")
def get_trial(trial: TheTrial) -> Trial:
    return trial


@router.get("/runs/{run_id}/trial/find-step")
def get_step_search(run: TheRun, trial: TheTrial) -> StepSearchState:
    name = trial.task, trial.repeat
    return StepSearchState(
        running=is_live(search_mark(run.path, *name)),
        finding=stored_findings(run.path, run.manifest).get(name),
    )


@router.post("/runs/{run_id}/trial/find-step", status_code=202)
def start_step_search(
    console: TheConsole, run_id: str, run: TheRun, trial: TheTrial, caller: Request, budget_usd: Budget = None
) -> None:
    """Start `explain --find-step` on a failed trial. It asks the model, and runs the agent's tools."""
    if not run.manifest.ended_at or get_step_search(run, trial).running:
        raise Refused("The run must have ended, and a trial is searched once at a time.")
    if not (trial.counted and trial.failure):
        raise Refused("Only a failed trial can be searched.")
    wanted = StepSearchOrder(run=run_id, task=trial.task, repeat=trial.repeat)
    _launch(console.project(), LaunchOrder(wanted=wanted, budget_usd=budget_usd, lang=language(caller)))


@router.delete("/runs/{run_id}/trial/find-step", status_code=204)
def cancel_step_search(run: TheRun, trial: TheTrial) -> None:
    """A search that is going ends after its present fork."""
    request_stop(search_mark(run.path, trial.task, trial.repeat))


@router.get("/runs/{run_id}/trial/steps")
def list_steps(run: TheRun, trial: TheTrial, offset: Offset = 0, limit: OptionalOrdinal = None) -> list[Step]:
    return list(run.steps(trial, offset, limit))


@router.get("/runs/{run_id}/trial/changes")
def list_changes(run: TheRun, trial: TheTrial, offset: Offset = 0, limit: Limit = 100) -> list[FileDiff]:
    """What the agent did to the workspace."""
    changes = telling_changes(trial, run.remains(trial))
    return [file_diff(run, change) for change in changes[offset : offset + limit]]


@router.get("/runs/{run_id}/trial/requests")
def list_requests(run: TheRun, trial: TheTrial) -> list[ListedRequest]:
    """The trial's model requests, where they passed through agentgauge."""
    return listed_requests(run.recording(trial))


@router.get("/runs/{run_id}/trial/requests/{number}")
def get_request(run: TheRun, trial: TheTrial, number: Annotated[int, Path(ge=1)]) -> RecordedRequest:
    return find_request(run.recording(trial), number)


@router.get(
    "/runs/{run_id}/reports/{name}",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
def get_report(
    run: TheRun,
    name: Literal["report.html", "report.md", "report.json"],
    lang: Language = "en",
    download: bool = False,
) -> StreamingResponse:
    """A report, built from the run file, so every run has its reports and not only the latest."""
    # Written out first: a slow reader must not hold the run file open.
    out = io.TextIOWrapper(tempfile.TemporaryFile(), encoding="utf-8", errors="replace")  # noqa: SIM115
    write_report(Overview(run), name, lang, out)
    saved_as = quote(f"{run.path.stem}-{name}")
    headers = {
        "content-security-policy": f"{content_policy()}; frame-ancestors 'none'",
        "content-disposition": f'{"attachment" if download else "inline"}; filename="{saved_as}"',
    }
    return StreamingResponse(_chunks(out.detach()), headers=headers, media_type=_MEDIA_TYPES[name])


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 18):
            yield chunk


@router.get("/compare")
def compare_runs(console: TheConsole, run: Annotated[list[str], Query()]) -> Comparison:
    """Each later run against the first, task by task."""
    return console.results.compare(run)


@router.get("/trend")
def get_trend(console: TheConsole, agent: str, suite: str, limit: Limit = 50) -> list[TrendPoint]:
    """The agent's last ended runs on the suite, oldest first. `suite` is as the Trend page names it."""
    series = Series(console.results)
    return series.trend(series.of(agent, suite), limit)
