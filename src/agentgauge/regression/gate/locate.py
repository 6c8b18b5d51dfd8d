"""Finds the gate's baseline, and says how to deepen it."""

import json
import shlex
from contextlib import suppress
from pathlib import Path
from statistics import median_low

from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.model.run import BaselinePin
from agentgauge.regression.gate.baseline import Baseline, Lineup, baseline_of_history, baseline_of_run
from agentgauge.regression.history import AGENT_OPTIONS, agent_choices, read_history
from agentgauge.runner.planning import RunPlan
from agentgauge.store.locate import locate_run, runs_of
from agentgauge.store.reader import RunFile
from agentgauge.support.digests import content_digest

_SQLITE_HEADER = b"SQLite format 3\0"
_GOOD_DEPTH = 5


def find_baseline(project: Project, reference: str, agent: str) -> tuple[BaselinePin, Baseline]:
    """`reference` is a history file, a run file, a run id or an agent's results folder."""
    path = project.path(reference)
    if path.is_file() and not _is_run_file(path):
        history = read_history(path)
        last_line = max((entry.number for entry in history.entries), default=0)
        baseline = baseline_of_history(history, agent, last_line)
    else:
        path, last_line = _run_file(project, reference), None
        with RunFile(path) as run:
            baseline = baseline_of_run(run)
    shown = path.relative_to(project.root) if path.is_relative_to(project.root) else path
    return BaselinePin(path=str(shown), last_line=last_line, digest=_digest(baseline)), baseline


def pinned_baseline(project: Project, pin: BaselinePin, agent: str) -> Baseline:
    if pin.last_line is None:
        _, baseline = find_baseline(project, pin.path, agent)
    else:
        baseline = baseline_of_history(read_history(project.path(pin.path)), agent, pin.last_line)
    if _digest(baseline) != pin.digest:
        raise UsageError(f"the gate cannot be resumed, since its baseline has changed: {pin.path}")
    return baseline


def files_to_hide(project: Project, reference: str, pin: BaselinePin) -> list[str]:
    """An agent's results folder holds reports too, which show what the checks expected."""
    return [pin.path, reference] if runs_of(project.path(reference)) else [pin.path]


def deepening_command(
    plan: RunPlan, pin: BaselinePin, baseline: Baseline, lineup: Lineup, *, live: bool
) -> str:
    """A `run` of the agent as it was in the baseline, or for a `live` baseline, the gate again."""
    agent, options = plan.manifest.agent, plan.options
    depth = median_low([len(task.credits) for task in lineup.compared.values()] or [0])
    repeat = str(max(_GOOD_DEPTH, 2 * depth))
    if live:
        words = [
            "gate",
            "--agent",
            agent,
            "--baseline-agent",
            str(baseline.agent),
            "--baseline-repeat",
            repeat,
        ]
    else:
        words = ["run", "--agent", baseline.agent or agent, "--repeat", repeat]
    words += ["--suite", options.suite] if options.suite else []
    for flag, values in (("--task", options.tasks), ("--tag", options.tags)):
        words += [word for value in values for word in (flag, value)]
    choices = agent_choices(plan.manifest) if live else baseline.choices
    words += [word for name in AGENT_OPTIONS if name in choices for word in (f"--{name}", choices[name])]
    words += [] if pin.last_line is None else ["--history", pin.path]
    return shlex.join(["agentgauge", *words])


def _digest(baseline: Baseline) -> str:
    tasks = {task: [it.digest, it.credits, it.gated] for task, it in baseline.tasks.items()}
    return content_digest(json.dumps(tasks).encode())


def _is_run_file(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".db" or file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _run_file(project: Project, reference: str) -> Path:
    """An agent's folder means its latest run that no gate made, or a regression would be the baseline."""
    path = project.path(reference)
    if path.is_file():
        return path
    if runs := runs_of(path) or runs_of(project.results_dir / reference):
        for candidate in runs:
            with RunFile(candidate) as run:
                if run.manifest.gate is None:
                    return candidate.resolve()
        raise UsageError(
            f"every run in {reference} is a gate's own; name one by its id, or make one with run"
        )
    with suppress(UsageError):
        return locate_run(reference, project.results_dir)
    raise UsageError(
        f"no baseline found for {reference!r}; give a history file, a run file, a run id, "
        f"or an agent's folder under {project.results_dir}"
    )
