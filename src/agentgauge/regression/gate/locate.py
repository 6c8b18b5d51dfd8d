"""Finds the baseline that `--baseline` names, and finds the same one again for `--resume`."""

import json
from collections.abc import Iterator
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.model.run import BaselinePin, RunStatus
from agentgauge.planning.plan import RunPlan
from agentgauge.regression.gate.baseline import (
    Baseline,
    Coverage,
    Wanted,
    baseline_of_history,
    baseline_of_run,
    latest_covering,
)
from agentgauge.regression.history import agent_choices, is_whole_suite, read_history, sibling_choices
from agentgauge.store.locate import run_with_id, run_with_label, runs_of
from agentgauge.store.reader import RunFile
from agentgauge.support.digests import content_digest

_SQLITE_HEADER = b"SQLite format 3\0"


def baseline_source(project: Project, reference: str, agent: str | None = None) -> Path:
    """The history file, run file or agent's results folder that a path, an id or a label names."""
    path = project.path(reference)
    if path.is_file():
        return path
    for folder in (path, project.results_dir / reference):
        if runs_of(folder):
            return folder
    results = project.results_dir
    if found := run_with_id(results, reference) or run_with_label(results, reference, agent):
        return found
    raise UsageError(
        f"no baseline found for {reference!r}; give a history file, a run file, a run id, a label, "
        f"or an agent's folder under {project.results_dir}"
    )


def find_baseline(plan: RunPlan, source: Path, last_line: int | None = None) -> tuple[BaselinePin, Baseline]:
    """The baseline in `source` for the planned run. Lines of a history after `last_line` are left out."""
    manifest, root = plan.manifest, plan.project.root
    tasks = {task.id for task in plan.tasks}
    wanted = Wanted(manifest.agent, manifest.suite, tasks, manifest.scoring, agent_choices(plan.options))
    path = _latest_run(source, wanted) if source.is_dir() else source
    if _is_run_file(path):
        with RunFile(path) as run:
            baseline = baseline_of_run(run)
    else:
        history = read_history(path)
        last_line = last_line or max((entry.number for entry in history.entries), default=0)
        baseline = baseline_of_history(history, wanted, last_line)
    shown = path.relative_to(root) if path.is_relative_to(root) else path
    return BaselinePin(path=str(shown), last_line=last_line, digest=_digest(baseline)), baseline


def pinned_baseline(plan: RunPlan, pin: BaselinePin) -> Baseline:
    found, baseline = find_baseline(plan, baseline_source(plan.project, pin.path), pin.last_line)
    if found.digest != pin.digest:
        raise UsageError(f"the gate cannot be resumed, since its baseline has changed: {pin.path}")
    return baseline


def _digest(baseline: Baseline) -> str:
    tasks = {
        task: [min(baseline.digests[task], default=""), tally.credits, tally.gated > 0]
        for task, tally in baseline.tasks.items()
    }
    return content_digest(json.dumps(tasks).encode())


def _is_run_file(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".db" or file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _latest_run(folder: Path, wanted: Wanted) -> Path:
    """The latest finished run that covers the tasks. A gate's own would make a regression the baseline."""
    # With nothing better, a run that measured nothing lets the gate say so and name the remedy.
    for measured in (True, False):
        if latest := latest_covering(_finished_runs(folder, measured=measured), wanted):
            return latest.resolve()
    raise UsageError(
        f"every run in {folder} is unfinished or a gate's own; name one by its id, or make one with run"
    )


def _finished_runs(folder: Path, *, measured: bool) -> Iterator[tuple[Path, Coverage]]:
    """Newest first, by when the agent ran: a rescored run takes its place just before the original."""
    rescored: dict[str, list[tuple[Path, Coverage]]] = {}
    for path in runs_of(folder):
        with RunFile(path) as run:
            manifest, summary = run.manifest, run.summary
            found = rescored.pop(manifest.id, [])
            is_finished = manifest.gate is None and manifest.status is RunStatus.FINISHED
            if is_finished and measured == (summary.counted > 0 and not summary.never_started):
                found.append(
                    (
                        path,
                        Coverage(
                            manifest.suite,
                            run.tasks.keys(),
                            is_whole_suite(manifest),
                            sibling_choices(manifest),
                        ),
                    )
                )
        if manifest.rescored_from:
            rescored.setdefault(manifest.rescored_from, []).extend(found)
        else:
            yield from found
    for found in rescored.values():  # their originals are gone
        yield from found
