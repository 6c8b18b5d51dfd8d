"""Labelling a run's trials."""

from fastapi import APIRouter, Request, Response

from agentgauge.reports.notices import rescore_command
from agentgauge.reports.trial_view import TrialView
from agentgauge.web.console import Ordinal, TheConsole
from agentgauge.web.pages.runs import LIMITS
from agentgauge.web.rendering import render
from agentgauge.web.routes.runs import TheRun
from agentgauge.web.services.results import find_trial
from agentgauge.web.services.review import Review
from agentgauge.web.services.tasks import is_known_suite

router = APIRouter()


@router.get("/runs/{run_id}/review")
def review_page(
    request: Request, console: TheConsole, run_id: str, run: TheRun, task: str = "", repeat: Ordinal = 1
) -> Response:
    """The trial that is named, else the first without a label. With none left, only the figures show."""
    review = Review(run, console.results.folder)
    if not task and review.unlabelled:
        task, repeat, _ = review.unlabelled[0]
    view = TrialView(run, find_trial(run, task, repeat), LIMITS) if task else None
    return render(
        request,
        "review.html",
        run_id=run_id,
        run=run.manifest,
        review=review,
        view=view,
        rescore_command=rescore_command(run.manifest),
        in_task_bank=is_known_suite(console.started_with, run.manifest.suite),
    )
