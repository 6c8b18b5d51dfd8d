"""The result of a finished run, and its exit code."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from agentgauge.model.errors import AgentgaugeError, ExitCode
from agentgauge.model.run import Manifest, RunListing, RunStatus, Summary
from agentgauge.store.reader import RunFile


@dataclass(frozen=True)
class RunResult:
    path: Path  # of the run file
    manifest: Manifest
    summary: Summary
    report: Path | None = None  # report.html, with report.md and report.json beside it
    write_errors: tuple[AgentgaugeError, ...] = ()  # of reports, the history and exports

    def open(self) -> RunFile:
        return RunFile(self.path)

    @property
    def listing(self) -> RunListing:
        return RunListing(run=self.manifest, summary=self.summary)

    @property
    def spoiled(self) -> bool:
        """Whether trials are missing, met errors, or could not be judged."""
        summary = self.summary
        return (
            self.manifest.status is not RunStatus.FINISHED or summary.errors > 0 or summary.judge_faults > 0
        )

    def is_under(self, percent: float | None) -> bool:
        """Whether the pass rate would be below it even if every errored or unstarted trial had passed."""
        summary = self.summary
        planned = max(self.manifest.planned, summary.total, 1) if self.spoiled else max(summary.total, 1)
        best = Fraction(planned - summary.partial - summary.failed, planned)
        return percent is not None and best * 100 < Fraction(str(percent))

    def exit_code(self, fail_under: float | None = None) -> ExitCode:
        """`fail_under` is the run's own by default."""
        if self.manifest.status is RunStatus.INTERRUPTED:
            return ExitCode.INTERRUPTED
        if self.summary.never_started:
            return ExitCode.INCONCLUSIVE
        fail_under = self.manifest.options.fail_under if fail_under is None else fail_under
        if self.is_under(fail_under):
            return ExitCode.FINDING
        is_open = self.spoiled or (fail_under and self.summary.unchecked)
        code = ExitCode.INCONCLUSIVE if is_open else ExitCode.DONE
        return worst([code, *(error.exit_code for error in self.write_errors)])


def worst(codes: Iterable[ExitCode]) -> ExitCode:
    order = [ExitCode.DONE, ExitCode.INCONCLUSIVE, ExitCode.USAGE, ExitCode.FINDING, ExitCode.INTERRUPTED]
    return max(codes, key=order.index, default=ExitCode.DONE)
