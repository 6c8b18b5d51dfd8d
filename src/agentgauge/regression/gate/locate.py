"""Finds the baseline that `--baseline` names, and finds the same one again for `--resume`."""

import json
from collections.abc import Iterator
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.model.injection import UNLIKE_INJECTION
from agentgauge.model.run import BaselinePin, RunStatus
from agentgauge.planning.plan import RunPlan
from agentgauge.regression.gate.baseline import Baseline, baseline_of_history, baseline_of_run
from agentgauge.regression.history import agent_choices, is_whole_suite, read_history, sibling_choices
from agentgauge.regression.selection import RunChoice, Wanted, by_trial_time, pick
from agentgauge.store.locate import find_reference, read_listing, runs_of
from agentgauge.store.reader import RunFile
from agentgauge.support.digests import content_digest

_SQLITE_HEADER = b"SQLite format 3\0"


def baseline_source(project: Project, reference: str, agent: str | None = None) -> Path:
    """The history file, run file or agent's results folder that a path, an id or a label names."""
    if found := find_reference(project.path(reference), reference, project.results_dir, agent):
        return found
    raise UsageError(
        f"no baseline found for {reference!r}; give a history file, a run file, a run id, a label, "
        f"or an agent's folder under {project.results_dir}"
    )


def find_baseline(plan: RunPlan, source: Path, last_line: int | None = None) -> tuple[BaselinePin, Baseline]:
    """The baseline in `source` for the planned run. Lines of a history after `last_line` are left out."""
    manifest = plan.manifest
    wanted = Wanted(manifest.suite, {task.id for task in plan.tasks}, agent_choices(plan.options))
    path = _latest_run(source, wanted, manifest.injection) if source.is_dir() else source
    if _is_run_file(path):
        with RunFile(path) as run:
            if run.manifest.injection != manifest.injection:
                raise UsageError(f"the baseline {run.manifest.id}: {UNLIKE_INJECTION}")
            baseline = baseline_of_run(run)
    else:
        history = read_history(path)
        last_line = last_line or max((entry.number for entry in history.entries), default=0)
        baseline = baseline_of_history(history, manifest, wanted, last_line)
    return BaselinePin(
        path=plan.project.name_of(path), last_line=last_line, digest=_digest(baseline)
    ), baseline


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


def _latest_run(folder: Path, wanted: Wanted, injection: str | None) -> Path:
    """The latest finished run that covers the tasks. A gate's own would make a regression the baseline."""
    if latest := pick(_finished_runs(folder, injection), wanted):
        own = _variant(wanted.choices or {})
        # A trial of another model or prompt is no baseline for an agent that has runs as it is now.
        if _variant_of(latest) not in ({}, own):
            sound = (
                run
                for run in _finished_runs(folder, injection)
                if not run.penalty and wanted.tasks <= run.tasks
            )
            latest = next((run.run for run in sound if _variant_of(run.run) == own), latest)
        return latest.resolve()
    runs = [read_listing(path).run for path in runs_of(folder)]
    if runs and all(run.recorded for run in runs):
        raise UsageError(
            f"the runs in {folder} are scored traces; use `compare` on them, or gate against a run"
        )
    if any(run.injection != injection for run in runs):
        raise UsageError(f"{folder} has no finished run to be the baseline; {UNLIKE_INJECTION}")
    raise UsageError(
        f"every run in {folder} is unfinished or a gate's own; name one by its id, or make one with run"
    )


def _variant(choices: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in choices.items() if name != "timeout"}


def _variant_of(path: Path) -> dict[str, str]:
    return _variant(agent_choices(read_listing(path).run.options))


def _finished_runs(folder: Path, injection: str | None) -> Iterator[RunChoice[Path]]:
    paths = {path.stem: path for path in runs_of(folder)}
    for listing in by_trial_time(map(read_listing, paths.values())):
        manifest, summary, path = listing.run, listing.summary, paths[listing.run.id]
        is_alike = manifest.injection == injection and not (manifest.gate or manifest.recorded)
        if is_alike and manifest.status is RunStatus.FINISHED:
            with RunFile(path) as run:
                tasks = run.tasks.keys()
            # With nothing better, a run that measured nothing lets the gate say so and name the remedy.
            empty = not summary.counted or summary.never_started
            yield RunChoice(
                path, empty, is_whole_suite(manifest), manifest.suite, tasks, sibling_choices(manifest)
            )
