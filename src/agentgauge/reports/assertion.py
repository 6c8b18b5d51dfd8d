"""What a failed test says of a run or a gate."""

from collections.abc import Iterator

from agentgauge.regression.gate.result import GateResult
from agentgauge.reports.gate_summary import headline
from agentgauge.reports.gate_words import MOST_LISTED, evidence_row, sentences
from agentgauge.runner.results import RunResult
from agentgauge.store.reader import TrialQuery
from agentgauge.support.formatting import percent
from agentgauge.support.output import one_line

_MOST_TRIALS = 20


def run_failure(result: RunResult, min_rate: float) -> str | None:
    """None where the rate is met even if every trial that is missing or an error had failed."""
    summary, planned = result.summary, max(result.manifest.planned, result.summary.total)
    if summary.passed and summary.passed / planned >= min_rate:
        return None
    first = f"{summary.passed} of {planned} trials passed" + (
        f"; {percent(min_rate)} must" if min_rate < 1 else ""
    )
    stop = (
        [f"The run stopped: {one_line(result.manifest.stop_reason)}"] if result.manifest.stop_reason else []
    )
    return "\n".join([first, *stop, *_failed_trials(result), f"Report: {result.report or result.path}"])


def _failed_trials(result: RunResult) -> Iterator[str]:
    with result.open() as run:
        for trial in run.trials(TrialQuery(standing="not_passed", limit=_MOST_TRIALS)):
            task, answers = run.task(trial.task), run.remains(trial).answers
            repeat = f" #{trial.repeat}" if result.manifest.repeat > 1 else ""
            yield f"\n{trial.task}{repeat}: {one_line(task.title if task else '')}".rstrip(": ")
            yield f"  answer: {one_line(answers[-1], 500) if answers else '(none)'}"
            failed = [check for check in trial.dimensions.outcome.checks if check.costs_the_pass]
            if trial.failure not in ("check_failed", "unclear") or not failed:
                yield f"  {trial.failure}: {one_line(trial.detail, 500)}"
            for check in failed:
                expected = f" (expected: {one_line(check.expected)})" if check.expected else ""
                yield f"  {check.id}: {one_line(check.detail, 500)}{expected}"
        if (more := result.summary.total - result.summary.passed - _MOST_TRIALS) > 0:
            yield f"\nand {more} more"
    yield ""


def gate_failure(result: GateResult) -> str | None:
    if not result.exit_code:
        return None
    rows = ("  " + ", ".join(evidence_row(evidence)) for evidence in result.evidence[:MOST_LISTED])
    return "\n".join([headline(result), *sentences(result), *rows, *result.next_commands])
