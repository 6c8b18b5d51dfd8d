"""`agentgauge gate`"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import click

from agentgauge.cli.options import json_option, options_of, resume_option, run_options
from agentgauge.cli.progress import TerminalWatcher
from agentgauge.config.project import load_project
from agentgauge.model.errors import UsageError
from agentgauge.model.options import GateOptions, RunOptions
from agentgauge.publishing import gate_and_publish
from agentgauge.regression.gate.result import GateResult
from agentgauge.regression.gate.run import plan_gate, plan_gate_resume
from agentgauge.reports import gate_words
from agentgauge.reports.gate_measures import measure_rows
from agentgauge.reports.gate_summary import headline
from agentgauge.support.output import listed, one_line

_COLOURS = {"pass": "green", "regressed": "red", "under_rate": "red", "inconclusive": "yellow"}
_MARKS = {"exceeded": "✗ ", "unsettled": "? ", "unknown": "? "}


@click.command("gate")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="The agent to test.")
@options_of(GateOptions)
@run_options(*(name for name in RunOptions.model_fields if name not in GateOptions.model_fields))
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
    options, agent = RunOptions.of(**choices), next(iter(agents), None)
    project = load_project(variables=options.variables)
    plan = (
        plan_gate(project, agent, options, gate)
        if resume is None
        else plan_gate_resume(project, resume, agent, options, gate)
    )
    watcher = TerminalWatcher(quiet=as_json)
    result = watcher.run(gate_and_publish(plan, watcher))
    watcher.say("\n".join(_lines(result)))
    if result.under_required_rate:
        watcher.say(f"The pass rate is under {plan.run.options.fail_under:g}%.")
    if as_json:
        click.echo(json.dumps(result.model_dump(mode="json"), indent=1))
    sys.exit(result.exit_code)


def _lines(result: GateResult) -> Iterator[str]:
    yield click.style(f"\nGate: {headline(result)}", fg=_COLOURS[result.standing], bold=True)
    for evidence in result.evidence[: gate_words.MOST_LISTED]:
        task, before, now, finding = gate_words.evidence_row(evidence)
        mark = "✗" if task in result.regressions else "·" if evidence.finding == "chance" else "?"
        yield f"  {mark} {one_line(result.name_of(task))}: {before} → {now} — {finding}"
    if (more := len(result.evidence) - gate_words.MOST_LISTED) > 0:
        yield f"  and {more} more; --json has them all"
    for row in measure_rows(result):
        yield f"  {_MARKS.get(row.finding or '', '')}{row.text}"
    yield from (f"  {one_line(sentence, 400)}" for sentence in gate_words.sentences(result))
    for title, tasks in gate_words.task_lists(result):
        yield f"  {title}: {listed(tasks, gate_words.MOST_LISTED, one_line)}"
    if result.decision == "regressed" and result.run:
        yield f"  To see what changed:\n    agentgauge explain {result.run}"
    for next_command in result.next_commands:
        yield f"  {gate_words.advice(next_command)}:\n    {one_line(next_command, 4000)}"
