"""Finds run files by path, id, agent or label."""

import contextlib
import glob
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from agentgauge.model.errors import UsageError
from agentgauge.model.run import Manifest, RunListing
from agentgauge.store.reader import RunFile
from agentgauge.support.output import listed


def run_path(results_dir: Path, agent: str, run_id: str) -> Path:
    return results_dir / agent / "runs" / f"{run_id}.db"


def runs_of(agent_folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(agent_folder.glob("runs/*.db"), reverse=True)


def all_runs(results_dir: Path) -> list[Path]:
    """Newest first, of every agent."""
    return sorted(results_dir.glob("*/runs/*.db"), key=lambda path: path.name, reverse=True)


def read_listing(path: Path) -> RunListing:
    """The run's manifest and summary. The id is the file's name, so that the run can be found again."""
    with RunFile(path) as run:
        return RunListing(run=run.manifest.model_copy(update={"id": path.stem}), summary=run.summary)


def run_with_id(results_dir: Path, run_id: str) -> Path | None:
    """The run file with this id. No id can lead outside the results folder."""
    if "/" in run_id or "\0" in run_id or len(run_id) > 60:
        return None
    return next(results_dir.glob(f"*/runs/{glob.escape(run_id)}.db"), None)


def latest_run(results_dir: Path, agents: Collection[str] = ()) -> Path:
    """The newest run of any of `agents`, or of any agent if none is given."""
    for path in all_runs(results_dir):
        if not agents or path.parent.parent.name in agents:
            return path
    whose = f" of {' or '.join(agents)}" if agents else ""
    raise UsageError(f"there is no run{whose} in {results_dir}")


def _labelled(results_dir: Path, label: str) -> Iterator[tuple[Path, Manifest]]:
    for path in all_runs(results_dir):
        with contextlib.suppress(UsageError), RunFile(path) as run:
            manifest = run.manifest
            if manifest.label and label in (manifest.label, f"{manifest.agent}/{manifest.label}"):
                yield path, manifest


def run_with_label(results_dir: Path, label: str, agent: str | None = None) -> Path | None:
    """The newest run with `LABEL` or `AGENT/LABEL`. With `agent`, prefer its runs and avoid gate runs."""
    found = list(_labelled(results_dir, label))
    if agent:
        found = [(path, run) for path, run in found if run.agent == agent] or found
        found = [(path, run) for path, run in found if not run.gate] or found
    if not found:
        return None
    path, latest = found[0]
    siblings = {each.id for each in latest.together}
    rivals = {run.title: run.id for _, run in found[::-1] if run.agent != latest.agent or run.id in siblings}
    if rivals.keys() - {latest.title}:
        choices = [f"{run} of {title}" for title, run in (rivals | {latest.title: latest.id}).items()]
        raise UsageError(f"several runs have the label {label!r}; give an id: {listed(choices, 10, str)}")
    return path.resolve()


def find_reference(path: Path, name: str, results_dir: Path, agent: str | None = None) -> Path | None:
    """The file or agent's folder that a user means by `path`, or by `name` as an id, an agent or a label."""
    if os.path.isfile(path):
        return path
    folders = (folder for folder in (path, results_dir / name) if runs_of(folder))
    return run_with_id(results_dir, name) or next(folders, None) or run_with_label(results_dir, name, agent)


def locate_run(reference: str | Path, results_dir: Path) -> Path:
    """The run file for a path, a run id, a label, or an agent's name or folder (its latest run)."""
    if found := find_reference(Path(reference), str(reference), results_dir):
        return (runs_of(found)[0] if found.is_dir() else found).resolve()
    raise UsageError(
        f"no run found for {str(reference)!r}; give a run file, a run id, a label, "
        f"or an agent's folder under {results_dir}. `agentgauge runs` lists them"
    )
