"""`agentgauge score`"""

import sys
from collections.abc import Sequence
from dataclasses import replace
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
from agentgauge.model.run import RecordedSource
from agentgauge.model.trial import Trial
from agentgauge.planning.plan import RunPlan
from agentgauge.publishing import export, publish
from agentgauge.runner.results import RunResult
from agentgauge.runner.scoring import TraceScorer, latest_scored
from agentgauge.store.locate import locate_run
from agentgauge.support.output import printable, quantity
from agentgauge.tasks.suite import suite_name

_MOST_LISTED = 200  # of the trials that count, and again of the errors


class _ScoreWatcher(TerminalWatcher):
    def __init__(self, *, quiet: bool) -> None:
        super().__init__(quiet=quiet)
        self._listed = {True: 0, False: 0}

    def announce(self, plan: RunPlan) -> None:
        manifest = plan.manifest
        sample = (
            f", a sample of {manifest.recorded.found}"
            if manifest.recorded and manifest.recorded.sample
            else ""
        )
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
@run_options(
    "judge", "budget_usd", "concurrency", "sandbox", "label", "history", "junit", "otlp", "fail_under", "lang"
)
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
    options, project = RunOptions.of(**choices), load_project()
    named = [suite_name(file.resolve(), project.root) for file in files]
    checks_file = checks and suite_name(checks.resolve(), project.root)
    source = RecordedSource(files=named, checks_file=checks_file, sample=sample)
    if resume is not None:
        path = locate_run(resume, project.results_dir) if resume else latest_scored(project, name)
        scoring = TraceScorer.resuming(project, path, source, options)
    elif files:
        scoring = TraceScorer(project, "recorded" if name is None else name, source, options)
    else:
        raise click.UsageError("name the files to score")
    watcher = _ScoreWatcher(quiet=as_json)

    async def score() -> RunResult:
        result = await scoring.score(watcher, publish)
        errors = await export(scoring.plan, [result], watcher)
        return replace(result, write_errors=(*result.write_errors, *errors))

    result = watcher.run(score())
    if as_json:
        print_reports([result])
    if (code := result.exit_code()) is ExitCode.FINDING:
        watcher.say(f"The pass rate is under {scoring.plan.options.fail_under:g}%")
    sys.exit(code)
