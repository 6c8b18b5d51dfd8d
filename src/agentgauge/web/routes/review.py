"""People's labels of trials, and how a run's verdicts stand against them."""

from typing import Literal

from fastapi import APIRouter
from pydantic import ConfigDict, Field

from agentgauge.calibration.report import Calibration
from agentgauge.model.base import Written
from agentgauge.store.labels import Label
from agentgauge.web.console import TheConsole
from agentgauge.web.routes.runs import TheRun, TheTrial
from agentgauge.web.services.errors import NotFound, Refused
from agentgauge.web.services.review import Review, label_store

router = APIRouter(tags=["review"])


class LabelRequest(Written):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body that is built late

    label: Literal["pass", "fail"]
    note: str = Field(default="", max_length=2000)


@router.put("/runs/{run_id}/trial/label", status_code=204)
def put_label(console: TheConsole, run: TheRun, trial: TheTrial, given: LabelRequest) -> None:
    """The label also holds for the trial in a rescored copy of the run. It changes no verdict."""
    if not trial.counted:
        raise Refused("This trial ended in an error, so it has no verdict to hold a label against.")
    label_store(run, console.results.folder).add([Label.of(trial, given.label == "pass", given.note.strip())])


@router.delete("/runs/{run_id}/trial/label", status_code=204)
def delete_label(console: TheConsole, run: TheRun, trial: TheTrial) -> None:
    label_store(run, console.results.folder).add([Label.of(trial, None)])


@router.get("/runs/{run_id}/labels")
def list_labels(console: TheConsole, run: TheRun) -> list[Label]:
    return [label for _, label in Review(run, console.results.folder).labelled]


@router.get("/runs/{run_id}/calibration")
def get_calibration(console: TheConsole, run: TheRun) -> Calibration:
    """What `agentgauge calibrate` prints."""
    if (found := Review(run, console.results.folder).calibration) is None:
        raise NotFound("No trial of this run has a label.")
    return found
