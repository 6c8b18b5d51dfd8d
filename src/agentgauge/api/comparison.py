"""Comparing stored runs."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.regression.compare import Comparison, compare_runs
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile


def compare(project: Project, runs: Sequence[str | Path]) -> Comparison:
    """Each is a run file, a run id or an agent's results folder. The later ones are paired with the first."""
    with ExitStack() as stack:
        return compare_runs(
            [stack.enter_context(RunFile(locate_run(run, project.results_dir))) for run in runs]
        )
