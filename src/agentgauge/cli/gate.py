"""`agentgauge gate`"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import click

from agentgauge.api.gating import GateOptions, plan_gate, plan_gate_resume, run_gate
from agentgauge.api.options import RunOptions
from agentgauge.cli.options import json_option, resume_option, run_options
from agentgauge.cli.progress import TerminalWatcher
from agentgauge.config.project import load_project
from agentgauge.model.errors import ExitCode, UsageError
from agentgauge.regression.gate.result import GateResult
from agentgauge.reports import gate_summary
from agentgauge.support.names import listed
from agentgauge.support.output import one_line

_COLOURS = {"pass": "green", "regressed": "red", "inconclusive": "yellow"}


@click.command("gate")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="The agent to test.")
@click.option(
    "--baseline",
    metavar="RUN|HISTORY",
    help="A run file, a run id, results/AGENT, or a history file to pool.",
)
@click.option("--baseline-agent", metavar="NAME", help="Run this agent first, as the baseline.")
@click.option("--baseline-repeat", type=int, metavar="N", help="Its trials of each task. Default: 3.")
@click.option("--quick", is_flag=True, default=None, help="Skip the tasks that mostly fail in the baseline.")
@click.option(
    "--max-trials", type=int, metavar="N", help="Of the agent under test. Default: 7 a task, and 250 more."
)
@click.option(
    "--summary", type=click.Path(dir_okay=False), help="Write a Markdown summary for a pull request."
)
@run_options()
@resume_option
@json_option
def command(agents: tuple[str, ...], resume: str | None, as_json: bool, **choices: Any) -> None:
    """Run an agent until it is clear whether it regressed.

    Every task runs once, and more trials go only where they settle the question. An unchanged agent is
    called regressed in at most 5% of gates. Exits 0 on a pass, 1 on a regression, 3 when inconclusive.
    """
    if len(set(agents)) > 1:
        raise UsageError("the gate tests one agent at a time; for the other, use --baseline-agent")
    gate = GateOptions.of(**{name: choices.pop(name) for name in GateOptions.model_fields})
    options, project, agent = RunOptions.of(**choices), load_project(), next(iter(agents), None)
    plan = (
        plan_gate(project, agent, options, gate)
        if resume is None
        else plan_gate_resume(project, resume, agent, options, gate)
    )
    watcher = TerminalWatcher(quiet=as_json)
    outcome = watcher.run(run_gate(plan, watcher))
    watcher.say("\n".join(_lines(outcome.result)))
    if outcome.exit_code is ExitCode.FINDING and outcome.result.decision != "regressed":
        watcher.say(f"The pass rate is under {plan.run.options.fail_under:g}%.")
    if as_json:
        click.echo(json.dumps(outcome.result.model_dump(mode="json"), indent=1))
    sys.exit(outcome.exit_code)


def _lines(result: GateResult) -> Iterator[str]:
    yield click.style(f"\nGate: {gate_summary.headline(result)}", fg=_COLOURS[result.decision], bold=True)
    for evidence in result.evidence[: gate_summary.MOST_LISTED]:
        task, before, now, finding = gate_summary.evidence_row(evidence)
        mark = "✗" if task in result.regressions else "·" if evidence.finding == "chance" else "?"
        yield f"  {mark} {one_line(task)}: {before} → {now} — {finding}"
    if (more := len(result.evidence) - gate_summary.MOST_LISTED) > 0:
        yield f"  and {more} more; --json has them all"
    yield from (f"  {one_line(sentence, 400)}" for sentence in gate_summary.sentences(result))
    for title, tasks in gate_summary.task_lists(result):
        yield f"  {title}: {listed(tasks, gate_summary.MOST_LISTED, one_line)}"
    for next_command in result.next_commands:
        yield f"  {gate_summary.advice(next_command)}:\n    {one_line(next_command, 4000)}"
