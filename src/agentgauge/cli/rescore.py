"""`agentgauge rescore`"""

import sys
from collections import Counter
from typing import Any

import click

from agentgauge.cli.options import json_option, run_options
from agentgauge.cli.progress import TerminalWatcher
from agentgauge.cli.run import print_reports
from agentgauge.config.project import load_project
from agentgauge.model.options import RunOptions
from agentgauge.model.trial import Trial
from agentgauge.planning.plan import RunPlan
from agentgauge.publishing import publish
from agentgauge.runner.rescoring import rescore_run
from agentgauge.store.locate import locate_run
from agentgauge.support.output import quantity


class _RescoreWatcher(TerminalWatcher):
    def __init__(self, *, quiet: bool) -> None:
        super().__init__(quiet=quiet)
        self.kept: Counter[tuple[str, str]] = Counter()

    def announce(self, plan: RunPlan) -> None:
        self.say(f"Scoring run {plan.manifest.rescored_from} again")

    def trial_ended(self, trial: Trial) -> None:
        super().trial_ended(trial)
        if trial.not_rescored:
            self.kept[trial.task, trial.not_rescored] += 1


@click.command("rescore")
@click.argument("run")
@run_options("judge", "suite", "concurrency", "sandbox", "keep", "label", "lang")
@json_option
def command(run: str, as_json: bool, **choices: Any) -> None:
    """Score a stored run again with today's checks, rules and judge, as a new run, without the agent.

    RUN is a run file, a run id, or results/AGENT for its latest run.
    """
    options, project = RunOptions.of(**choices), load_project()
    watcher = _RescoreWatcher(quiet=as_json)
    result = watcher.run(
        rescore_run(project, locate_run(run, project.results_dir), options, watcher, publish)
    )
    for (task, reason), count in watcher.kept.items():
        watcher.warn(f"{task}: kept the old score of {quantity(count, 'trial')}, since {reason}")
    if as_json:
        print_reports([result])
    sys.exit(result.exit_code())
