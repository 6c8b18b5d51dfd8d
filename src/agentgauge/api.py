"""The functions that `import agentgauge` offers."""

import asyncio
import concurrent.futures
import contextlib
import os
import warnings
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from agentgauge.config.agents import ConfiguredAgent
from agentgauge.config.project import Project, load_project
from agentgauge.config.reading import Deferred
from agentgauge.config.schemas import AgentEntry
from agentgauge.connectors.function import AgentCall, AgentFunction, FunctionAgent, FunctionParams, name_of
from agentgauge.explaining import Explainer
from agentgauge.model.errors import AgentgaugeError, UsageError
from agentgauge.model.explanation import Explanation, StepFinding
from agentgauge.model.options import GateOptions, RunOptions
from agentgauge.model.trial import Trial
from agentgauge.planning.failed import failed_tasks
from agentgauge.planning.plan import RunPlan, plan_runs
from agentgauge.planning.resuming import plan_resumes
from agentgauge.publishing import gate_and_publish, run_and_publish, score_and_publish
from agentgauge.regression import compare as comparison
from agentgauge.regression.compare import Comparison
from agentgauge.regression.gate.result import GateResult
from agentgauge.regression.gate.run import plan_gate, plan_gate_resume
from agentgauge.reports.assertion import gate_failure, run_failure
from agentgauge.runner.execution import Watcher
from agentgauge.runner.results import RunResult
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile
from agentgauge.tasks.inline import InlineTask, save_suite

__all__ = [
    "AgentCall",
    "AgentgaugeError",
    "Comparison",
    "Explanation",
    "GateResult",
    "InlineTask",
    "RunFile",
    "RunResult",
    "StepFinding",
    "Trial",
    "UsageError",
    "assert_passed",
    "compare",
    "explain_run",
    "find_step",
    "gate",
    "gate_async",
    "open_run",
    "run",
    "run_async",
    "score",
    "score_async",
]

T = TypeVar("T")
StrPath = str | os.PathLike[str]


OnTrial = Callable[[Trial], None]
Resume = bool | StrPath | RunResult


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


def _prepared(
    root: StrPath, agent: str | AgentFunction, name: str | None, given: dict[str, Any]
) -> tuple[Project, str, RunOptions]:
    """The project, the agent's name, and the options, in which inline tasks have become a suite."""
    tasks = given.get("tasks")
    tasks = [tasks] if isinstance(tasks, InlineTask) else tasks if isinstance(tasks, list | tuple) else []
    inline = [task for task in tasks if isinstance(task, InlineTask)]
    if inline and (len(inline) < len(tasks) or given.get("suite")):
        raise UsageError("inline tasks are a suite by themselves; give no `suite` and no task's id with them")
    if isinstance(given.get("replay"), RunResult):
        given["replay"] = given["replay"].path
    entry: dict[str, Any] = {key: given.pop(key) for key in ("gateway", "version") if key in given}
    options = RunOptions.of(**given | ({"tasks": None} if inline else {}))
    project = load_project(Path(root), options.variables)
    if inline:
        suite = save_suite(inline, project.results_dir / ".inline")
        options = options.overridden_by(RunOptions(suite=str(suite)))
    return *_with_agent(project, agent, name, options, entry), options


def _with_agent(
    project: Project, agent: str | AgentFunction, name: str | None, options: RunOptions, entry: dict[str, Any]
) -> tuple[Project, str]:
    """The project, in which a function becomes an agent, and the agent's name."""
    if isinstance(agent, str):
        if key := next((key for key, value in entry.items() if value is not None), None):
            raise UsageError(f"`{key}` is for a function; give it to {agent} in config/agent.yaml")
        return project, agent
    if options.ray:
        raise UsageError("a function agent runs in this process, so it cannot be used with `ray`")
    name = name or name_of(agent)
    if "/" in name or name.startswith("."):
        raise UsageError(f"{name!r} cannot be the name of an agent's folder")
    connector = f"{FunctionAgent.__module__}:{FunctionAgent.__name__}"
    try:
        written = AgentEntry.model_validate({"connector": connector, **entry})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}") from None
    params = FunctionParams(function=agent)
    configured = ConfiguredAgent(connector, Deferred(written), Deferred(params), from_caller=True)
    return replace(project, agents={**project.agents, name: configured}), name


async def run_async(
    agent: str | AgentFunction,
    *,
    project: StrPath = ".",
    name: str | None = None,
    on_trial: OnTrial | None = None,
    resume: Resume = False,
    failed: Resume = False,
    **options: Any,
) -> RunResult:
    """Evaluate an agent, store the run and write its reports. Cancelling leaves a run that can be resumed.

    `options` are the flags of `agentgauge run`. `name` is for a function's results. `resume` is a run that
    was cut short, or True for the agent's latest; `failed` names its run in the same way.
    """
    loaded, name, choices = await asyncio.to_thread(_prepared, project, agent, name, options)
    if resume:
        plans = await asyncio.to_thread(plan_resumes, loaded, _resumed(resume), [name], choices)
    else:
        if failed:
            rerun = await asyncio.to_thread(failed_tasks, loaded, _resumed(failed), [name], choices)
            if rerun.options is None:
                raise UsageError(f"every task passed in run {rerun.run}, so there is nothing to run again")
            choices = rerun.options
        plans = await asyncio.to_thread(plan_runs, loaded, [name], choices)
    (result,) = await run_and_publish(plans, _Caller(on_trial))
    return result


async def gate_async(
    agent: str | AgentFunction,
    *,
    baseline: StrPath | RunResult | None = None,
    project: StrPath = ".",
    name: str | None = None,
    on_trial: OnTrial | None = None,
    resume: Resume = False,
    **options: Any,
) -> GateResult:
    """Run an agent until it is clear whether it regressed. `options` are the flags of `agentgauge gate`."""
    own = {key: options.pop(key) for key in options.keys() & GateOptions.model_fields}
    gate = GateOptions.of(baseline=baseline and _reference(baseline), **own)
    loaded, name, choices = await asyncio.to_thread(_prepared, project, agent, name, options)
    if resume:
        plan = await asyncio.to_thread(plan_gate_resume, loaded, _resumed(resume), name, choices, gate)
    else:
        plan = await asyncio.to_thread(plan_gate, loaded, name, choices, gate)
    return await gate_and_publish(plan, _Caller(on_trial))


async def score_async(
    *files: StrPath,
    checks: StrPath | None = None,
    name: str | None = None,
    sample: int | None = None,
    project: StrPath = ".",
    on_trial: OnTrial | None = None,
    resume: Resume = False,
    **options: Any,
) -> RunResult:
    """Score recorded conversations as a run. `options` are the flags of `agentgauge score`."""
    from agentgauge.runner.scoring import OPTIONS, plan_scoring  # the readers of traces are slow to import

    if other := sorted(options.keys() - OPTIONS):
        raise UsageError(f"`score` has no option `{other[0]}`; it has {', '.join(OPTIONS)}")
    loaded, choices = load_project(Path(project)), RunOptions.of(**options)
    paths = [loaded.path(str(file)) for file in files]
    checks_file = loaded.path(str(checks)) if checks else None
    run = (_resumed(resume) or "") if resume else None
    scoring = await asyncio.to_thread(plan_scoring, loaded, paths, checks_file, name, sample, run, choices)
    return await score_and_publish(scoring, _Caller(on_trial))


def _resumed(resume: Resume) -> str | None:
    return None if isinstance(resume, bool) else str(_reference(resume))


def run(agent: str | AgentFunction, **options: Any) -> RunResult:
    """As `run_async`, but it blocks. It works inside a running event loop too, as in a notebook."""
    return _blocking(lambda: run_async(agent, **options))


def gate(agent: str | AgentFunction, **options: Any) -> GateResult:
    """As `gate_async`, but it blocks."""
    return _blocking(lambda: gate_async(agent, **options))


def score(*files: StrPath, **options: Any) -> RunResult:
    """As `score_async`, but it blocks."""
    return _blocking(lambda: score_async(*files, **options))


def explain_run(
    run: StrPath | RunResult,
    *,
    baseline: StrPath | RunResult | None = None,
    judge: str | None = None,
    budget_usd: float | None = None,
    project: StrPath = ".",
) -> Explanation:
    """Rank the causes of a run's failures, as `agentgauge explain` does."""
    with _explainer(run, project, budget_usd) as explainer:
        return _blocking(lambda: explainer.causes(_reference(baseline) if baseline else None, judge))


def find_step(
    run: StrPath | RunResult,
    task: str,
    *,
    repeat: int | None = None,
    budget_usd: float | None = None,
    project: StrPath = ".",
) -> StepFinding:
    """Fork a failed trial to find the reply that lost it. The run's agent must be in the config."""
    with _explainer(run, project, budget_usd) as explainer:
        return _blocking(lambda: explainer.step(task, repeat))


@contextlib.contextmanager
def _explainer(run: StrPath | RunResult, project: StrPath, budget_usd: float | None) -> Iterator[Explainer]:
    loaded, budget_usd = load_project(Path(project)), RunOptions.of(budget_usd=budget_usd).budget_usd
    with RunFile(locate_run(_reference(run), loaded.results_dir)) as stored:
        yield Explainer(loaded, stored, budget_usd, say=lambda text: None, warn=warnings.warn)


def assert_passed(result: RunResult | GateResult, min_rate: float = 1.0) -> None:
    """Fail a test, with each failing task, its answer and the reasons. `min_rate` is from 0 to 1."""
    __tracebackhide__ = True  # pytest then points at the caller
    if not 0 < min_rate <= 1:
        raise UsageError("min_rate is a share: above 0, and at most 1")
    if failure := run_failure(result, min_rate) if isinstance(result, RunResult) else gate_failure(result):
        raise AssertionError(failure)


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
