"""`agentgauge trend`"""

import json
import shlex
import sys
from collections.abc import Iterator

import click

from agentgauge.cli.errors import warn
from agentgauge.cli.options import json_option, threshold_option
from agentgauge.model.errors import ExitCode
from agentgauge.regression.trend import Trend, sparkline, trend
from agentgauge.support.formatting import percent
from agentgauge.support.output import printable

_MOST_BARS = 60
_ARROWS = {"up": "▲", "down": "▼", "flat": "▬"}


@click.command("trend")
@click.option("--history", required=True, metavar="FILE", help="The history file that runs appended to.")
@threshold_option
@click.option("--agent", metavar="NAME", help="Whose lines to follow. Default: the latest line's agent.")
@json_option
def command(history: str, threshold: float, agent: str | None, as_json: bool) -> None:
    """Show the trend in a history file, and gate on flips.

    Exits 1 if a task went from pass to fail between the last two runs, or the pass rate fell by more than the
    threshold; 3 if the latest run is not whole. For an agent that is not deterministic, use `gate`.
    """
    sys.exit(show_trend(history, threshold=threshold, agent=agent, as_json=as_json))


def show_trend(history: str, *, threshold: float, as_json: bool, agent: str | None = None) -> ExitCode:
    """Print the trend as `cc eval --trend` does, and return the exit code."""
    found = trend(history, regression_threshold=threshold, agent=agent)
    for warning in found.warnings:
        warn(warning)
    if as_json:
        click.echo(json.dumps(found.model_dump(mode="json"), indent=2))
    else:
        # A label or an id must not be able to forge a line.
        click.echo("\n".join(printable(line).replace("\n", "\\n") for line in _lines(found, history)))
    return found.exit_code


def _lines(found: Trend, history: str) -> Iterator[str]:
    if latest := found.latest:
        bars = sparkline(found.history[-_MOST_BARS:])
        if found.runs > _MOST_BARS:
            bars = "…" + bars
        label = f" [{latest.label}]" if latest.label else ""
        yield f"Eval trend over {found.runs} run(s)  {bars}"
        yield f"  latest: {latest.passed}/{latest.total} ({percent(latest.pass_rate, keep_zero=True)}){label}"
        yield from _changes(found, history) if found.previous else ["  (only one run — no delta yet)"]
    else:
        yield "No eval history to report."
    if found.other_agents:
        whose = found.agent or "the lines that name no agent"
        yield f"  · this is the trend of {whose}; for {', '.join(found.other_agents)}, add --agent NAME"
    if found.regressed:
        yield "  RESULT: REGRESSED (gate fails)"
    elif found.inconclusive:
        yield f"  RESULT: INCONCLUSIVE ({found.inconclusive})"
    elif found.previous:
        yield "  RESULT: ok (no regression)"


def _changes(found: Trend, history: str) -> Iterator[str]:
    points = 0.0 if found.direction == "flat" else found.delta * 100
    scope = " (on the tasks that both runs measured)" if found.delta_on_shared_tasks else ""
    yield f"  vs previous: {_ARROWS[found.direction]} {points:+.1f} pts{scope}"
    for title, tasks in (
        ("✗ regressions", found.regressions),
        ("✔ fixed", found.fixed),
        ("· dropped tasks", found.newly_missing),
        ("· edited since the previous run", found.changed),
        ("· scoring changed since the previous run", found.scoring_changes),
        ("· flipped before, so this may be chance", found.flipped_before),
    ):
        if tasks:
            yield f"  {title}: {', '.join(tasks)}"
    if found.flipped_before:
        gate = shlex.join(["agentgauge", "gate", "--agent", found.agent or "NAME", "--baseline", history])
        yield f"    to tell chance from a regression: {gate}"
