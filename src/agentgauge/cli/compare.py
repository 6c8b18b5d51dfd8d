"""`agentgauge compare`"""

import json
from collections.abc import Iterator

import click

from agentgauge.cli.options import json_option
from agentgauge.cli.summary import cost_decimals, cost_text
from agentgauge.cli.tables import table
from agentgauge.config.project import load_project
from agentgauge.model.run import RunStatus
from agentgauge.regression.compare import Cell, Change, ComparedRun, Comparison, Difference, Pairing, compare
from agentgauge.support.output import listed, one_line, quantity

_MOST_ROWS = 200
_MOST_NAMED = 20


@click.command("compare")
@click.argument("runs", nargs=-1, required=True, metavar="RUN RUN...")
@json_option
def command(runs: tuple[str, ...], as_json: bool) -> None:
    """Compare runs task by task, each with the first.

    RUN is a run file, a run id, or results/AGENT for that agent's latest run.
    """
    comparison = compare(load_project(), runs)
    if as_json:
        click.echo(json.dumps(comparison.model_dump(mode="json"), indent=1))
        return
    lines = [
        *table([_run_row(n, run) for n, run in enumerate(comparison.runs, 1)]),
        "",
        *_matrix(comparison),
    ]
    for number, pairing in enumerate(comparison.pairings, 2):
        lines += ["", *_pairing_lines(number, pairing)]
    click.echo("\n".join(lines))


def _run_row(number: int, run: ComparedRun) -> list[str]:
    summary = run.summary
    notes = [
        run.model,
        run.label and f"[{run.label}]",
        quantity(summary.errors, "error") if summary.errors else None,
    ]
    return [
        f"#{number} {run.agent}",
        run.id,
        f"{summary.passed}/{summary.counted} passed",
        f"{summary.seconds:.1f}s",
        cost_text(summary.usage.agent.cost_usd),
        " ".join(filter(None, [*notes, None if run.status is RunStatus.FINISHED else f"({run.status})"])),
    ]


def _matrix(comparison: Comparison) -> Iterator[str]:
    rows = comparison.matrix
    if len(rows) > _MOST_ROWS:
        rows = [row for row in rows if row.changed or len(set(map(_cell, row.cells))) > 1][:_MOST_ROWS]
    head = ["Task (passed, score)", *(f"#{n} {run.agent}" for n, run in enumerate(comparison.runs, 1)), ""]
    body = [[row.task, *map(_cell, row.cells), "changed, not compared" * row.changed] for row in rows]
    yield from table([head, *body])
    if len(rows) < len(comparison.matrix):
        yield f"{len(rows)} of {len(comparison.matrix)} tasks, of those that differ; --json has them all"


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return "–"
    if not cell.trials:
        return "! error"
    mark = "✔" if cell.passed == cell.trials else "◐" if cell.passed or cell.score else "✗"
    score = "" if cell.score is None else f", {cell.score:.2f}"
    return f"{mark} {cell.passed}/{cell.trials}{score}" + (
        f" ({quantity(cell.errors, 'error')})" if cell.errors else ""
    )


def _pairing_lines(number: int, pairing: Pairing) -> Iterator[str]:
    if rate := pairing.pass_rate:
        yield click.style(f"#{number} against #1, on {quantity(rate.tasks, 'paired task')}", bold=True)
        scores = {"score": pairing.score, **{str(name): it for name, it in pairing.dimensions.items()}}
        rows = [_difference_row("pass rate", rate, rate.tasks, "{:.1%}", "{:+.1%}")]
        rows += [
            _difference_row(name, it, rate.tasks, "{:.2f}", "{:+.2f}") for name, it in scores.items() if it
        ]
        rows.append(_change_row("time a trial", pairing.seconds, rate.tasks, "{:.2f}s", "{:+.2f}s"))
        rows.append(_cost_row(pairing.cost_usd, rate.tasks))
        yield from table(rows, "  ")
    else:
        yield f"#{number} and #1 have no task that is the same in both and has counted trials in both"
    if pairing.judges_differ:
        yield "  The runs had different judges, so their process scores are not alike."
    for title, tasks in (
        ("Passed less often", pairing.worse),
        ("Passed more often", pairing.better),
        ("Changed, not compared", pairing.changed),
        ("New, not compared", pairing.new),
        ("Dropped, not compared", pairing.dropped),
        ("Without a counted trial, not compared", pairing.unmeasured),
    ):
        if tasks:
            yield f"  {title}: {listed(tasks, _MOST_NAMED, one_line)}"


def _change_row(name: str, change: Change | None, paired: int, plain: str, signed: str) -> list[str]:
    if change is None:
        return [name, "unknown", "", "", ""]
    return [
        name + (f" ({quantity(change.tasks, 'task')})" if change.tasks != paired else ""),
        f"{plain.format(change.before)} → {plain.format(change.after)}",
        signed.format(change.difference),
        "",
        "",
    ]


def _cost_row(cost: Change | None, paired: int) -> list[str]:
    decimals = cost_decimals(min(cost.before, cost.after) if cost else 0)
    return _change_row("cost a trial", cost, paired, f"${{:.{decimals}f}}", f"{{:+.{decimals}f}}")


def _difference_row(name: str, difference: Difference, paired: int, plain: str, signed: str) -> list[str]:
    low, high = map(signed.format, (difference.interval.low, difference.interval.high))
    direction = "no clear difference" if difference.direction == "unclear" else difference.direction
    return [
        *_change_row(name, difference, paired, plain, signed)[:3],
        f"95% interval {low} to {high}",
        direction,
    ]
