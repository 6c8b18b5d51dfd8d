"""`agentgauge eval`: the flags, output and exit codes of `cc eval`, on `run` and `trend`."""

import json
import sys
from typing import Any

import click

from agentgauge.cli.options import json_option, run_options, threshold_option
from agentgauge.cli.progress import TerminalWatcher
from agentgauge.cli.summary import durations_line, errors_text, mark, shown_path, unfinished_lines
from agentgauge.cli.trend import show_trend
from agentgauge.config.project import load_project
from agentgauge.model.errors import ExitCode, UsageError
from agentgauge.model.options import RunOptions
from agentgauge.model.trial import Trial
from agentgauge.planning.plan import RunPlan, plan_runs
from agentgauge.publishing import run_and_publish
from agentgauge.reports.cc_eval import cc_summary, milliseconds, wall_ms
from agentgauge.reports.telemetry import trial_durations
from agentgauge.runner.results import RunResult
from agentgauge.support.formatting import percent
from agentgauge.support.output import one_line


class _EvalWatcher(TerminalWatcher):
    def announce(self, plan: RunPlan) -> None:
        return

    def describe(self, trial: Trial) -> str:
        why = f" — {one_line(trial.detail)}" if trial.failure else ""
        return f"  {mark(trial).replace('◐', '✗')} {trial.task} ({milliseconds(trial.total_seconds)}ms){why}"

    def conclude(self, result: RunResult) -> None:
        summary = result.summary
        rate = (
            f"{summary.passed}/{summary.counted} passed ({percent(summary.pass_rate or 0, keep_zero=True)})"
        )
        self.say(f"Eval: {rate} in {wall_ms(result.manifest)}ms{errors_text(summary)}")
        with result.open() as run:
            self.say(durations_line(trial_durations(run), summary))
        for line in unfinished_lines(result):
            self.say(line)
        if result.report:
            self.say(f"Report: {shown_path(result.report)}")


@click.command("eval")
@click.option(
    "--agent", default="api", metavar="NAME", help="Default: api, the model that --model and --provider name."
)
@click.option("--suite", default="builtin", metavar="NAME|DIR", help="Default: builtin.")
@run_options("model", "provider", "keep", "otlp", "dry_run", "history", "label", "sandbox")
@click.option("--trend", is_flag=True, help="Report the trend in --history instead of running.")
@threshold_option
@json_option
@click.pass_context
def command(
    context: click.Context, /, agent: str, trend: bool, threshold: float, as_json: bool, **choices: Any
) -> None:
    """Run with the flags, output and exit codes of `cc eval`. Exits 1 if any task fails."""
    if trend:
        if not choices["history"]:
            raise UsageError("--trend requires --history <file>")
        named = context.get_parameter_source("agent") is not click.core.ParameterSource.DEFAULT
        sys.exit(
            show_trend(
                choices["history"], threshold=threshold, as_json=as_json, agent=agent if named else None
            )
        )
    plans = plan_runs(load_project(), [agent], RunOptions.of(**choices))
    watcher = _EvalWatcher(quiet=as_json)
    results = watcher.run(run_and_publish(plans, watcher))
    for result in results if as_json else ():
        with result.open() as run:
            click.echo(json.dumps(cc_summary(run), indent=2))
    sys.exit(results[0].exit_code(fail_under=100) if results else ExitCode.INTERRUPTED)
