"""The functions that `import agentgauge` offers."""

import asyncio
import concurrent.futures
import os
import warnings
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, TypeVar, Unpack

from agentgauge.api import comparison
from agentgauge.api.gating import GateOptions, plan_gate, run_gate
from agentgauge.api.options import RunOptions
from agentgauge.api.planning import RunPlan, plan_runs
from agentgauge.api.results import RunResult
from agentgauge.api.runs import run_plans
from agentgauge.api.watching import Watcher
from agentgauge.config.agents import ConfiguredAgent
from agentgauge.config.project import Project, load_project
from agentgauge.config.reading import Deferred
from agentgauge.config.schemas import AgentEntry
from agentgauge.connectors.function import AgentCall, AgentFunction, FunctionAgent, FunctionParams, name_of
from agentgauge.model.errors import AgentgaugeError, UsageError
from agentgauge.model.trial import Trial
from agentgauge.regression.compare import Comparison
from agentgauge.regression.gate.result import GateResult
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile

__all__ = [
    "AgentCall",
    "AgentgaugeError",
    "Comparison",
    "GateResult",
    "RunFile",
    "RunResult",
    "Trial",
    "UsageError",
    "compare",
    "gate",
    "gate_async",
    "open_run",
    "run",
    "run_async",
]

T = TypeVar("T")
StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The flags of `agentgauge run`, and three more."""

    project: StrPath  # the folder with config/ and tasks/; the current one by default
    name: str  # of a function agent; the function's own by default
    on_trial: Callable[[Trial], None]
    suite: StrPath
    tasks: str | Sequence[str]
    tags: str | Sequence[str]
    repeat: int
    concurrency: int
    timeout: float
    model: str
    provider: str
    judge: str
    sandbox: str
    keep: bool
    dry_run: bool
    label: str
    budget_usd: float
    ray: str
    lang: str
    history: StrPath
    junit: StrPath
    otlp: StrPath


class GateChoices(Options, total=False):
    baseline: StrPath | RunResult
    baseline_agent: str
    baseline_repeat: int
    quick: bool
    max_trials: int
    summary: StrPath


class _Caller(Watcher):
    def __init__(self, on_trial: Callable[[Trial], None] | None) -> None:
        super().__init__()
        self._on_trial = on_trial

    def started(self, plan: RunPlan, done: int) -> None:
        for problem in plan.problems:
            self.warn(str(problem))

    def trial_ended(self, trial: Trial) -> None:
        if self._on_trial:
            self._on_trial(trial)

    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=1)


def _prepare(agent: str | AgentFunction, choices: Options) -> tuple[Project, str, RunOptions]:
    project = load_project(Path(choices.get("project", ".")))
    own = {"project", "name", "on_trial", *GateOptions.model_fields}
    options = RunOptions.of(**{key: value for key, value in choices.items() if key not in own})
    if isinstance(agent, str):
        return project, agent, options
    if options.ray:
        raise UsageError("a function agent runs in this process, so it cannot be used with `ray`")
    name = choices.get("name") or name_of(agent)
    if "/" in name or name.startswith("."):
        raise UsageError(f"{name!r} cannot be the name of an agent's folder")
    connector = f"{FunctionAgent.__module__}:{FunctionAgent.__name__}"
    entry = ConfiguredAgent(
        connector, Deferred(AgentEntry(connector=connector)), Deferred(FunctionParams(function=agent))
    )
    return replace(project, agents={**project.agents, name: entry}), name, options


async def run_async(agent: str | AgentFunction, **options: Unpack[Options]) -> RunResult:
    """Evaluate an agent, store the run and write its reports. Cancelling leaves a run that can be resumed."""
    project, name, choices = _prepare(agent, options)
    plans = await asyncio.to_thread(plan_runs, project, [name], choices)
    (result,) = await run_plans(plans, _Caller(options.get("on_trial")))
    return result


async def gate_async(agent: str | AgentFunction, **options: Unpack[GateChoices]) -> GateResult:
    """Run an agent until it is clear whether it regressed from `baseline` or `baseline_agent`."""
    project, name, choices = _prepare(agent, options)
    own = {key: value.path if isinstance(value, RunResult) else value for key, value in options.items()}
    gate = GateOptions.of(**{key: own[key] for key in own.keys() & GateOptions.model_fields})
    plan = await asyncio.to_thread(plan_gate, project, name, choices, gate)
    return (await run_gate(plan, _Caller(options.get("on_trial")))).result


def run(agent: str | AgentFunction, **options: Unpack[Options]) -> RunResult:
    """As `run_async`, but it blocks. It works inside a running event loop too, as in a notebook."""
    return _blocking(lambda: run_async(agent, **options))


def gate(agent: str | AgentFunction, **options: Unpack[GateChoices]) -> GateResult:
    """As `gate_async`, but it blocks."""
    return _blocking(lambda: gate_async(agent, **options))


def compare(*runs: StrPath | RunResult, project: StrPath = ".") -> Comparison:
    """Pair each later run with the first, task by task."""
    return comparison.compare(load_project(Path(project)), list(map(_reference, runs)))


def open_run(run: StrPath | RunResult, *, project: StrPath = ".") -> RunFile:
    """A run by its file, its id or its agent. Use it in a `with` block."""
    return RunFile(locate_run(_reference(run), load_project(Path(project)).results_dir))


def _reference(run: StrPath | RunResult) -> Path:
    return run.path if isinstance(run, RunResult) else Path(run)


def _blocking(work: Callable[[], Awaitable[T]]) -> T:
    """On a loop in a thread of its own, since the caller's may be running one. Ctrl-C cancels the work."""
    cancel: concurrent.futures.Future[Callable[[], object]] = concurrent.futures.Future()

    async def cancellable() -> T:
        task, loop = asyncio.ensure_future(work()), asyncio.get_running_loop()
        cancel.set_result(lambda: loop.call_soon_threadsafe(task.cancel))
        return await task

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        result = pool.submit(asyncio.run, cancellable())
        try:
            return result.result()
        except KeyboardInterrupt:
            cancel.result()()
            raise
