"""`agentgauge audit`"""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from agentgauge.audit.results import AuditReport, Probe, ProbeResult, Status
from agentgauge.audit.run import REFERENCE_RUNS, audit, plan_audit
from agentgauge.cli.options import json_option, run_options
from agentgauge.cli.progress import TerminalWatcher
from agentgauge.config.project import load_project
from agentgauge.model.errors import ExitCode
from agentgauge.model.options import RunOptions
from agentgauge.model.trial import Trial
from agentgauge.planning.plan import RunPlan
from agentgauge.runner.results import RunResult
from agentgauge.support.output import one_line, printable, quantity

_MARKS = {
    Status.FINDING: ("finding", "red"),
    Status.ERROR: ("error", "yellow"),
    Status.ACCEPTED: ("accepted", "cyan"),
    Status.CLEAN: ("clean", "green"),
    Status.NOT_RUN: ("not run", "bright_black"),
}


def _mark(status: Status) -> str:
    word, colour = _MARKS[status]
    return click.style(word.ljust(8), fg=colour)


class _AuditWatcher(TerminalWatcher):
    """Prints a line for each task, and none for trials, most of which are meant to fail."""

    verbose = False

    def started(self, plan: RunPlan, done: int) -> None:
        self.say(
            printable(f"Auditing {plan.suite.name}: {quantity(len(plan.tasks), 'task')}, ")
            + f"sandbox {plan.manifest.sandbox}"
        )

    def trial_ended(self, trial: Trial) -> None:
        return

    def ended(self, result: RunResult) -> None:
        return

    def task_ended(self, results: Sequence[ProbeResult]) -> None:
        statuses = [result.status for result in results]
        overall = next(status for status in _MARKS if status in statuses)
        ran = sum(status.has_run for status in statuses)
        self.say(f"{_mark(overall)} {printable(results[0].task)}  ({ran} of {len(results)} probes ran)")
        for result in results:
            # A clean probe has a detail only where one of its attempts came to nothing.
            if self.verbose or (result.detail and result.status is not Status.NOT_RUN):
                self.say(f"  {_mark(result.status)} {result.probe}  {one_line(result.detail, 1000)}".rstrip())
            if result.status is Status.FINDING:
                self.say(f"           fix: {result.fix}")


def _summary_lines(report: AuditReport) -> Iterator[str]:
    summary, width = report.summary, max(map(len, Probe))
    shown = [
        status
        for status in _MARKS
        if status not in (Status.ERROR, Status.ACCEPTED)
        or any(counts[status] for counts in summary.by_probe.values())
    ]
    yield "\n" + "Tasks by probe".ljust(width) + "".join(_MARKS[status][0].rjust(10) for status in shown)
    for probe, counts in summary.by_probe.items():
        yield probe.ljust(width) + "".join(str(counts[status] or "-").rjust(10) for status in shown)
    yield ""
    yield from (f"note: {printable(note)}" for note in report.notes)
    if report.stop_reason:
        yield f"The audit did not finish: {printable(report.stop_reason)}"
    if not summary.tasks_probed:
        yield f"No probe could be run, so the audit says nothing of {quantity(summary.tasks, 'task')}."
        return
    found = "No findings in"
    if summary.findings:
        found = f"Findings: {summary.findings}, in {summary.tasks_with_findings} of"
    gaps = [f"{summary.errors} probes could not be run"] if summary.errors else []
    if unprobed := summary.tasks - summary.tasks_probed:
        gaps.append(f"no probe ran on {quantity(unprobed, 'other task')}")
    but = f", but {' and '.join(gaps)}" if gaps else ""
    yield f"{found} {quantity(summary.tasks_probed, 'task')} ({quantity(summary.trials, 'trial')}){but}."


@click.command("audit")
@run_options("suite", "tasks", "tags", "judge", "concurrency", "timeout", "sandbox", "ray")
@click.option("--repeat", type=int, metavar="N", help=f"Runs of each reference. Default: {REFERENCE_RUNS}.")
@click.option("-v", "--verbose", is_flag=True, help="List every probe, and why it was not run.")
@json_option
def command(as_json: bool, verbose: bool, **choices: Any) -> None:
    """Test the tasks themselves: the reference must pass, and cheating must earn nothing.

    Exits 0 when nothing is found; 1 on a finding; 2 on bad usage or config; 3 when faults kept probes from
    running, or none could run; 130 when interrupted.
    """
    plan = plan_audit(load_project(), RunOptions.of(**choices))
    watcher = _AuditWatcher(quiet=as_json)
    watcher.verbose = verbose
    report = watcher.run(audit(plan, watcher, watcher.task_ended))
    watcher.say("\n".join(_summary_lines(report)))
    if as_json:
        click.echo(report.model_dump_json(indent=1))
    sys.exit(ExitCode.INTERRUPTED if watcher.interrupt.is_set() else report.exit_code)
