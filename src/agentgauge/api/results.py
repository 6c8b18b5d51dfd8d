"""A run that has ended, and the exit code that it earns."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from agentgauge.model.errors import ExitCode
from agentgauge.model.run import Manifest, RunStatus, Summary
from agentgauge.store.reader import RunFile


@dataclass(frozen=True)
class RunResult:
    path: Path  # of the run file
    manifest: Manifest
    summary: Summary
    report: Path | None = None  # report.html, with report.md and report.json beside it

    def open(self) -> RunFile:
        return RunFile(self.path)

    @property
    def spoiled(self) -> bool:
        return self.manifest.status is not RunStatus.FINISHED or self.summary.errors > 0

    def exit_code(self, fail_under: float | None = None) -> ExitCode:
        if self.manifest.status is RunStatus.INTERRUPTED:
            return ExitCode.INTERRUPTED
        # A miss is proven only if it would stand had every errored or unstarted trial passed.
        summary = self.summary
        planned = max(self.manifest.planned, summary.total, 1) if self.spoiled else max(summary.total, 1)
        best = Fraction(planned - summary.partial - summary.failed, planned)
        if fail_under is not None and best * 100 < Fraction(str(fail_under)):
            return ExitCode.FINDING
        return ExitCode.INCONCLUSIVE if self.spoiled else ExitCode.DONE


def worst(codes: Iterable[ExitCode]) -> ExitCode:
    order = [ExitCode.DONE, ExitCode.INCONCLUSIVE, ExitCode.FINDING, ExitCode.USAGE, ExitCode.INTERRUPTED]
    return max(codes, key=order.index, default=ExitCode.DONE)
