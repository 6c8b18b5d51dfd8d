"""Keeps what `explain` found beside the run file, for the reports and the console."""

import contextlib
import hashlib
from functools import lru_cache
from pathlib import Path

from agentgauge.model.explanation import Explanation, StepFinding
from agentgauge.model.run import Manifest
from agentgauge.support.output import replacing


def _path(run: Path) -> Path:
    return run.with_suffix(".explain.json")


def search_mark(run: Path, task: str, repeat: int) -> Path:
    """Stands for a trial's search in `store/liveness.py`, as a run file does for its run."""
    return run.with_suffix(f".{hashlib.sha256(ascii((task, repeat)).encode()).hexdigest()[:16]}.search")


@lru_cache(4)  # a report asks once for each trial
def _read(path: Path, version: object) -> Explanation:
    return Explanation.model_validate_json(path.read_bytes())


def stored_explanation(run: Path, manifest: Manifest) -> Explanation | None:
    with contextlib.suppress(OSError, ValueError):
        status = _path(run).stat()
        found = _read(_path(run), (status.st_ino, status.st_mtime_ns))
        if (found.run, found.ended_at) == (manifest.id, manifest.ended_at) and found.ended_at:
            return found
    return None


def stored_findings(run: Path, manifest: Manifest) -> dict[tuple[str, int], StepFinding]:
    """By task and repeat."""
    found = stored_explanation(run, manifest)
    return {(each.task, each.repeat): each for each in found.steps} if found else {}


def store_explanation(run: Path, explanation: Explanation) -> None:
    with replacing(_path(run)) as out:
        out.write(explanation.model_dump_json())
