"""`agentgauge score`"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from agentgauge.cli.options import json_option, resume_option, run_options
from agentgauge.cli.progress import TerminalWatcher
from agentgauge.cli.run import print_reports
from agentgauge.config.project import load_project
from agentgauge.model.errors import ExitCode
from agentgauge.model.failure import Failure
from agentgauge.model.options import RunOptions
from agentgauge.model.trial import Trial
from agentgauge.planning.plan import RunPlan
from agentgauge.publishing import score_and_publish
from agentgauge.runner.scoring import OPTIONS, plan_scoring
from agentgauge.support.output import printable, quantity

_MOST_LISTED = 200  # of the trials that count, and again of the errors


class _ScoreWatcher(TerminalWatcher):
    def __init__(self, *, quiet: bool) -> None:
        super().__init__(quiet=quiet)
        self._listed = {True: 0, False: 0}

    def announce(self, plan: RunPlan) -> None:
        manifest = plan.manifest
        source = manifest.recorded
        sample = f", a sample of {source.found}" if source and source.sample else ""
        amount = quantity(manifest.planned, "conversation") + sample
        self.say(printable(f"{manifest.agent}: scoring {amount} from {manifest.suite}"))
        for note in plan.suite.notes:
            self.say(f"  {printable(note)}")

    def lists(self, trial: Trial) -> bool:
        if trial.failure is Failure.UNCHECKED or not super().lists(trial):
            return False
        self._listed[trial.counted] += 1
        if self._listed[trial.counted] == _MOST_LISTED + 1:
            self.say("  The report has the rest.")
        return self._listed[trial.counted] <= _MOST_LISTED


@click.command("score")
@click.argument("files", nargs=-1, metavar="FILE...", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--checks",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file with `checks`, as in ground_truth.json, for every conversation.",
)
@click.option("--name", metavar="NAME", help="Stands for the agent's name in the results. Default: recorded.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Score only N, the same ones each time.")
@run_options(*OPTIONS)
@resume_option
@json_option
def command(
    files: Sequence[Path],
    checks: Path | None,
    name: str | None,
    sample: int | None,
    resume: str | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """Score conversations that have already happened, as a run without an agent.

    FILE is OTLP, a Langfuse or LangSmith export, chat messages, ATIF, a data set with an `output` column, or
    a folder of traces. Exits as `run` does.
    """
    scoring = plan_scoring(load_project(), files, checks, name, sample, resume, RunOptions.of(**choices))
    watcher = _ScoreWatcher(quiet=as_json)
    result = watcher.run(score_and_publish(scoring, watcher))
    if as_json:
        print_reports([result])
    if (code := result.exit_code()) is ExitCode.FINDING:
        watcher.say(f"The pass rate is under {scoring.plan.options.fail_under:g}%")
    sys.exit(code)
