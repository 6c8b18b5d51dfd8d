"""`agentgauge run`"""

import sys
from collections.abc import Sequence
from typing import Any

import click

from agentgauge.cli.options import json_option, resume_option, run_options
from agentgauge.cli.progress import TerminalWatcher
from agentgauge.config.project import Project, load_project
from agentgauge.model.errors import ExitCode
from agentgauge.model.options import RunOptions
from agentgauge.planning.failed import failed_tasks
from agentgauge.planning.plan import combinations, plan_matrix
from agentgauge.planning.resuming import plan_resumes
from agentgauge.publishing import run_and_publish
from agentgauge.reports.json_report import write_json
from agentgauge.reports.overview import Overview
from agentgauge.runner.results import RunResult, worst
from agentgauge.support.plugins import CONNECTORS
from agentgauge.trial.setup import RunSetup


@click.command("run")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="The agent to evaluate. Repeatable.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="In place of the agent's model; FROM=TO replaces one of several. Repeatable.",
)
@run_options(*(name for name in RunOptions.model_fields if name != "model"))
@click.option(
    "--failed",
    is_flag=False,
    flag_value="",
    metavar="[RUN]",
    help="Only the tasks that did not always pass in that run; by default the latest.",
)
@resume_option
@json_option
def command(
    agents: Sequence[str],
    models: Sequence[str],
    failed: str | None,
    resume: str | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """Evaluate agents, store the runs and write reports.

    Several agents, models or values of a --var make one run for each combination, and their comparison.

    Exits 0 when done, even if tasks failed; 1 below --fail-under; 2 on bad usage or config; 3 when faults or
    the budget spoiled the result; 130 when interrupted.
    """
    assignments = choices.pop("vars")
    variants = combinations(RunOptions.of(**choices), models, assignments)
    project = load_project(variables=variants[0].variables)
    watcher = TerminalWatcher(quiet=as_json)
    if resume is not None:
        # Each run of a matrix keeps its own model and variables.
        options = variants[0].without("model", "vars") if len(variants) > 1 else variants[0]
        plans = plan_resumes(project, resume, agents, options)
    elif failed is None:
        plans = plan_matrix(project, agents, variants)
    else:
        reruns = [failed_tasks(project, failed, agents, options) for options in variants]
        if not (variants := [rerun.options for rerun in reruns if rerun.options]):
            watcher.say(f"Every task passed in run {reruns[0].run}, so there is nothing to run again.")
            return print_reports([], as_list=True) if as_json else None
        plans = plan_matrix(project, reruns[0].agents, variants)
    if len(set(models)) > 1:
        for name in dict.fromkeys(plan.manifest.agent for plan in plans if _ignores_model(plan.setup)):
            watcher.warn(
                f"{name} has no gateway and no {{model}}, so its runs for each --model differ only in name"
            )
    results = watcher.run(run_and_publish(plans, watcher))
    if as_json:
        print_reports(results, as_list=len(plans) > 1)
    codes = [result.exit_code() for result in results]
    for plan, code in zip(plans, codes, strict=False):
        if code is ExitCode.FINDING:
            watcher.say(f"{plan.manifest.title}: the pass rate is under {plan.options.fail_under:g}%")
    if len(results) > 1:
        watcher.say(f"\n{_comparison(project, results)}")
        watcher.say(f"\nTo compare: agentgauge compare {' '.join(result.manifest.id for result in results)}")
    sys.exit(ExitCode.INTERRUPTED if watcher.interrupt.is_set() else worst(codes))


def _ignores_model(setup: RunSetup) -> bool:
    agent = setup.agent
    is_told = CONNECTORS.find(agent.connector).sends_model or agent.uses("{model}")
    return not (is_told or setup.gateway)


def _comparison(project: Project, results: Sequence[RunResult]) -> str:
    from agentgauge.cli.compare import comparison_text  # a single run starts sooner without these
    from agentgauge.regression.compare import compare

    return comparison_text(compare(project, [result.path for result in results]))


def print_reports(results: Sequence[RunResult], *, as_list: bool = False) -> None:
    if as_list:
        sys.stdout.write("[")
    for index, result in enumerate(results):
        if index:
            sys.stdout.write(",")
        with result.open() as run:
            write_json(Overview(run), sys.stdout)
    if as_list:
        sys.stdout.write("]\n")
