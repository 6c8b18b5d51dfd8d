"""Keeps what `explain` found beside the run file, for the reports and the console."""

import contextlib
from pathlib import Path

from agentgauge.model.explanation import Explanation
from agentgauge.model.run import Manifest
from agentgauge.support.output import replacing


def _path(run: Path) -> Path:
    return run.with_suffix(".explain.json")


def stored_explanation(run: Path, manifest: Manifest) -> Explanation | None:
    with contextlib.suppress(OSError, ValueError):
        found = Explanation.model_validate_json(_path(run).read_bytes())
        if (found.run, found.ended_at) == (manifest.id, manifest.ended_at) and found.ended_at:
            return found
    return None


def store_explanation(run: Path, explanation: Explanation) -> None:
    with replacing(_path(run)) as out:
        out.write(explanation.model_dump_json())
