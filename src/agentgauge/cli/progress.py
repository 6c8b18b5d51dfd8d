"""Shows a run as it goes: a bar in a terminal, plain lines elsewhere."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import click

from agentgauge.cli.errors import report_error, report_task_error, warn
from agentgauge.cli.summary import summary_lines, trial_line
from agentgauge.model.gate import GateEstimate
from agentgauge.model.score import Verdict
from agentgauge.model.task import Task
from agentgauge.model.text import task_name
from agentgauge.model.trial import Trial
from agentgauge.planning.plan import RunPlan
from agentgauge.runner.execution import Watcher
from agentgauge.runner.results import RunResult
from agentgauge.support.output import printable, quantity

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
_MOST_PASSES_LISTED = 200  # in a longer run, a line for each pass would bury the failures


class TerminalWatcher(Watcher):
    """Prints a run as it goes. With `quiet`, which is for `--json`, it prints to standard error."""

    def __init__(self, *, quiet: bool = False) -> None:
        super().__init__()
        self._quiet = quiet
        self._bar: Progress | None = None
        self._reported: set[str] = set()
        self._done = self._passed = self._planned = 0
        self._repeated = False
        self._titles: dict[str, str] = {}

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run the work with Ctrl-C and SIGTERM set to interrupt it. A second one ends the process at once."""

        def interrupt(number: int) -> None:
            self.interrupt.set()
            asyncio.get_running_loop().remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

        async def watched() -> T:
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
            return await work

        try:
            # Ray and extensions print too, which would spoil the JSON.
            with contextlib.redirect_stdout(sys.stderr if self._quiet else sys.stdout):
                return asyncio.run(watched())
        finally:
            self._hide_bar()

    def say(self, line: str) -> None:
        if self._bar:
            from rich.text import Text

            self._bar.console.print(Text.from_ansi(line), soft_wrap=True)
        else:
            try:
                click.echo(line, err=self._quiet)
            except BrokenPipeError:  # as after `| head`; the run is worth finishing unwatched
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def warn(self, message: str) -> None:
        warn(message)

    def error(self, message: str) -> None:
        report_error(message)

    def estimated(self, estimate: GateEstimate) -> None:
        from agentgauge.reports.gate_measures import estimate_text

        self.say(estimate_text(estimate))

    def started(self, plan: RunPlan, done: int) -> None:
        for problem in map(str, plan.problems):
            if problem not in self._reported:
                self._reported.add(problem)
                report_task_error(problem)
        self._done, self._passed, self._planned = done, 0, plan.manifest.planned
        self._repeated = plan.manifest.repeat > 1
        self._titles = {task.id: task.title for task in plan.tasks if isinstance(task, Task)}
        self.announce(plan)
        if (sys.stderr if self._quiet else sys.stdout).isatty():
            self._show_bar()

    def announce(self, plan: RunPlan) -> None:
        manifest = plan.manifest
        agent = manifest.title + (" (a script, not a model)" if manifest.scripted else "")
        trials = quantity(len(plan.tasks), "task") + (f" × {manifest.repeat}" if self._repeated else "")
        state = f", {quantity(self._done, 'trial')} done before" if plan.resumed else ""
        self.say(printable(f"{agent} on {manifest.suite}: {trials}, sandbox {manifest.sandbox}{state}"))
        for note in plan.suite.notes:
            self.say(f"  {printable(note)}")

    def trial_ended(self, trial: Trial) -> None:
        self._done += 1
        self._passed += trial.verdict is Verdict.PASS
        if self.lists(trial):
            self.say(self.describe(trial))
        if self._bar:
            total = max(self._planned, self._done)
            self._bar.update(self._bar.task_ids[0], completed=self._done, total=total, passed=self._passed)
        elif self._planned > _MOST_PASSES_LISTED and self._done % (self._planned // 10) == 0:
            self.say(f"  {self._done}/{self._planned} done")

    def lists(self, trial: Trial) -> bool:
        return trial.verdict is not Verdict.PASS or self._planned <= _MOST_PASSES_LISTED

    def describe(self, trial: Trial) -> str:
        name = printable(task_name(trial.task, self._titles.get(trial.task, "")))
        return trial_line(trial, name, numbered=self._repeated or trial.repeat > 1)

    def ended(self, result: RunResult) -> None:
        self._hide_bar()
        self.conclude(result)

    def conclude(self, result: RunResult) -> None:
        self.say("\n".join(summary_lines(result)))

    def _show_bar(self) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "{task.fields[passed]} passed",
            progress.TimeElapsedColumn(),
            console=Console(stderr=self._quiet),
            transient=True,
            refresh_per_second=4,
        )
        self._bar.add_task("", total=self._planned, completed=self._done, passed=0)
        self._bar.start()

    def _hide_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
