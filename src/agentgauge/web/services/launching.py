"""Starts runs in a process of their own, which neither stalls its caller nor ends with it."""

import re
import subprocess
import sys
import threading
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field

from agentgauge.config.console_judges import console_folder
from agentgauge.config.project import Project
from agentgauge.model.base import Recorded, Written
from agentgauge.model.errors import AgentgaugeError, UsageError
from agentgauge.model.options import Concurrency, Repeat, RunOptions
from agentgauge.model.run import Manifest
from agentgauge.reports.words import Words
from agentgauge.store.liveness import request_stop
from agentgauge.web.services.errors import Refused
from agentgauge.web.services.results import Results

MAX_LAUNCHES = 16
_slots = threading.BoundedSemaphore(MAX_LAUNCHES)
_Word = Annotated[str, Field(max_length=5000)]
# Only a name's characters pass, since a command may hold it.
_Model = Annotated[str, Field(max_length=200, pattern=r"^\w[\w.:/@+=\[\]-]*$")]
_ONE_OR_MORE = BeforeValidator(
    lambda given: [given] if isinstance(given, str) else given, list[_Model] | _Model
)


class GateRequest(Written):
    """Makes a run a gate. The fields are the options of `agentgauge gate`."""

    model_config = ConfigDict(defer_build=False)

    baseline: _Word | None = None
    """A run's id. By default the baseline is `results/AGENT`."""
    quick: bool = False
    replay: bool = False
    allow_uncompared: bool = False
    min_drop: float | None = None
    max_cost_increase: float | None = None
    max_time_increase: float | None = None
    max_process_drop: float | None = None


class RunRequest(Written):
    """What to run. It chooses among what the project defines, and can name no command, file or address."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body that is built late

    agents: list[_Word] = Field(min_length=1, max_length=50, examples=[["demo-local"]])
    """They run one after another."""
    suite: _Word | None = None
    tasks: list[_Word] = Field(default=[], max_length=100_000)
    """Ids, globs, or list numbers such as `1,3-5`. Empty means all."""
    model: Annotated[list[_Model], Field(max_length=50), _ONE_OR_MORE] = []
    """In place of the agent's `model_id`. With several, each agent runs with each."""
    judge: _Word | None = None
    """A judge's name, or `none`. By default the agent's, else the environment's."""
    user_model: _Word | None = None
    """The name of a judge, to play simulated users. By default the judge."""
    repeat: Repeat = 1
    concurrency: Concurrency | None = None
    label: str | None = Field(default=None, max_length=200)
    budget_usd: float | None = Field(default=None, gt=0)
    replay: _Word | None = None
    """The id of a run that is to answer the model's requests. A gate replays its baseline instead."""
    offline: bool = False
    inject: bool = False
    """Plant an instruction in what each trial's model reads."""
    gate: GateRequest | None = None
    like: _Word | None = None
    """The id of a run. Its agent keeps that run's variables, provider, timeout and sandbox."""


class StepSearchOrder(Recorded):
    run: str
    task: str
    repeat: int


class RescoreOrder(Recorded):
    original: str
    judge: str | None


class LaunchOrder(Recorded):
    """What the worker reads on its standard input. A plain text is the id of a run to resume."""

    wanted: RunRequest | StepSearchOrder | RescoreOrder | str
    check_only: bool = False
    """Plan it, and start nothing."""
    budget_usd: float | None = None
    """For a search, or for a resumed run in place of its own."""
    lang: str = "en"
    """Of the reason why a gate did not start."""


class LaunchReply(Recorded):
    runs: list[str] = []
    error: str | None = None


def launch(project: Project, order: LaunchOrder) -> list[str]:
    """Start the runs. Returns their ids once the first has started, or raises what kept it from starting."""
    if not _slots.acquire(blocking=False):
        raise Refused("{most} runs are going already. Wait for one, or cancel it.", most=MAX_LAUNCHES)
    log_file = console_folder(project) / "runs.log"
    try:
        log_file.parent.mkdir(parents=True, exist_ok=True)
        with log_file.open("ab") as log:
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "agentgauge.web.services.worker"],
                cwd=project.root,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
    except OSError:
        _slots.release()
        raise
    threading.Thread(target=_reap, args=(worker,), daemon=True).start()
    assert worker.stdin and worker.stdout
    with worker.stdin:
        worker.stdin.write(order.model_dump_json().encode())
    with worker.stdout:
        line = worker.stdout.readline()
    if not line:
        raise AgentgaugeError(f"the run did not start; see {log_file}")
    reply = LaunchReply.model_validate_json(line)
    if reply.error is not None:
        raise UsageError(reply.error)
    return reply.runs


def with_field_names(message: str, _: Words) -> str:
    """A refusal of the command line, with the form's fields for its flags. Commands in it stay whole."""
    fields = {
        "--baseline": _("Baseline"),
        "--budget-usd": _("Budget, $"),
        "--judge": _("Judge"),
        "--user-model": _("Who plays the user"),
        "--model": _("Model"),
        "--repeat": _("Repeats"),
        "--concurrency": _("Concurrency"),
        "--suite": _("Suite"),
        "--task": _("Tasks"),
        "--replay": _("Replay"),
        "--offline": _("Never ask the model: a trial that diverges is not scored"),
        "--inject": _("Plant instructions in what the agent reads"),
        "--quick": _("Skip the tasks that mostly fail in the baseline"),
        "--min-drop": _("Rule out a drop of, %"),
        "--max-cost-increase": _("Cost may rise, %"),
        "--max-time-increase": _("Time may rise, %"),
        "--max-process-drop": _("Process may fall, %"),
        "--allow-uncompared": _("Pass although new or edited tasks fail"),
    }
    return re.sub(
        r"agentgauge (?:run|gate|rescore|doctor) .*|(--[a-z-]+)(?: [A-Z][A-Z/|]+\b)?",
        lambda found: f"“{fields[found[1]]}”" if found[1] in fields else found[0],
        message,
    )


def _reap(worker: "subprocess.Popen[bytes]") -> None:
    worker.wait()
    _slots.release()


def unlisted_options(run: Manifest) -> RunOptions:
    """The run's options that change what its agent does, and that no request can name."""
    given = run.options.given
    return RunOptions.of(**{name: given.get(name) for name in ("vars", "provider", "timeout", "sandbox")})


def cancel(results: Results, run_id: str) -> None:
    """Stop the run, whichever process writes it. What has finished is kept."""
    if not request_stop(results.path(run_id)):
        raise Refused("This run is not running.")
