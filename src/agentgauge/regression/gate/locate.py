"""Finds the baseline that `--baseline` names, and finds the same one again for `--resume`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.model.run import BaselinePin, RunListing, RunStatus
from agentgauge.regression.gate.baseline import (
    Baseline,
    Coverage,
    Wanted,
    baseline_of_history,
    baseline_of_run,
    latest_covering,
)
from agentgauge.regression.history import is_whole_suite, read_history
from agentgauge.runner.planning import RunPlan
from agentgauge.store.locate import locate_run, runs_of
from agentgauge.store.reader import RunFile
from agentgauge.support.digests import content_digest

_SQLITE_HEADER = b"SQLite format 3\0"


def baseline_source(project: Project, reference: str) -> Path:
    """The history file, run file or agent's results folder that `reference` names, as a path or an id."""
    path = project.path(reference)
    if path.is_file():
        return path
    for folder in (path, project.results_dir / reference):
        if runs_of(folder):
            return folder
    with suppress(UsageError):
        return locate_run(reference, project.results_dir)
    raise UsageError(
        f"no baseline found for {reference!r}; give a history file, a run file, a run id, "
        f"or an agent's folder under {project.results_dir}"
    )


def find_baseline(plan: RunPlan, source: Path, last_line: int | None = None) -> tuple[BaselinePin, Baseline]:
    """The baseline in `source` for the planned run. Lines of a history after `last_line` are left out."""
    manifest, root = plan.manifest, plan.project.root
    wanted = Wanted(manifest.agent, manifest.suite, {task.id for task in plan.tasks}, manifest.scoring)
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
    finished = {
        path: listing
        for path, listing in _listings(folder).items()
        if listing.run.gate is None and listing.run.status is RunStatus.FINISHED
    }
    measured = [path for path, it in finished.items() if it.summary.counted and not it.summary.never_started]
    # With nothing better, a run that measured nothing lets the gate say so and name the remedy.
    latest = latest_covering(_with_coverage(measured or list(finished)), wanted)
    if latest is None:
        raise UsageError(
            f"every run in {folder} is unfinished or a gate's own; name one by its id, or make one with run"
        )
    return latest.resolve()


def _listings(folder: Path) -> dict[Path, RunListing]:
    """Newest first, by when the agent ran: scoring an old run again does not make it the latest."""
    listings, ran_as = {}, dict[str, str]()
    for path in reversed(runs_of(folder)):
        with RunFile(path) as run:
            listings[path] = RunListing(run=run.manifest, summary=run.summary)
        origin = run.manifest.rescored_from or path.stem
        ran_as[path.stem] = ran_as.get(origin, origin)
    return dict(sorted(listings.items(), key=lambda each: (ran_as[each[0].stem], each[0]), reverse=True))


def _with_coverage(paths: list[Path]) -> Iterator[tuple[Path, Coverage]]:
    for path in paths:
        with RunFile(path) as run:
            coverage = Coverage(run.manifest.suite, run.tasks.keys(), is_whole_suite(run.manifest))
        yield path, coverage
