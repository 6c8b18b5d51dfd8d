"""Where run files lie, and which one a user means."""

import glob
from pathlib import Path

from agentgauge.model.errors import UsageError


def run_path(results_dir: Path, agent: str, run_id: str) -> Path:
    return results_dir / agent / "runs" / f"{run_id}.db"


def runs_of(agent_folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(agent_folder.glob("runs/*.db"), reverse=True)


def all_runs(results_dir: Path) -> list[Path]:
    """Newest first, of every agent."""
    return sorted(results_dir.glob("*/runs/*.db"), key=lambda path: path.name, reverse=True)


def run_with_id(results_dir: Path, run_id: str) -> Path | None:
    """Never leads outside the results, whatever the id holds."""
    if "/" in run_id or "\0" in run_id or len(run_id) > 60:
        return None
    return next(results_dir.glob(f"*/runs/{glob.escape(run_id)}.db"), None)


def locate_run(reference: str | Path, results_dir: Path) -> Path:
    """From a run file, a run id, or an agent's name or results folder for its latest run."""
    path = Path(reference)
    if path.is_file():
        return path.resolve()
    if found := run_with_id(results_dir, str(reference)):
        return found
    if runs := runs_of(path) or runs_of(results_dir / path):
        return runs[0].resolve()
    raise UsageError(
        f"no run found for {str(reference)!r}; give a run file, a run id, "
        f"or an agent's folder under {results_dir}"
    )
