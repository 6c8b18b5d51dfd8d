"""`agentgauge compare`"""

import json
from collections.abc import Callable, Iterator

import click

from agentgauge.cli.options import json_option
from agentgauge.cli.tables import table
from agentgauge.config.project import load_project
from agentgauge.model.gate import GateVerdict
from agentgauge.model.run import RunStatus
from agentgauge.model.tally import TaskTally
from agentgauge.model.text import task_name
from agentgauge.regression.compare import Change, ComparedRun, Comparison, Difference, Pairing, compare
from agentgauge.reports.gate_words import evidence_row
from agentgauge.reports.words import ENGLISH
from agentgauge.support.formatting import dollars, duration, percent, points, score, signed
from agentgauge.support.output import listed, one_line, quantity

_MOST_ROWS = 200
_MOST_NAMED = 20
_DIRECTIONS = {"better": "better", "worse": "worse", "unclear": "no clear difference"}

Formatter = Callable[[float], str]


@click.command("compare")
@click.argument("runs", nargs=-1, required=True, metavar="RUN RUN...")
@json_option
def command(runs: tuple[str, ...], as_json: bool) -> None:
    """Compare runs task by task, each with the first.

    RUN is a run file, a run id, a label, or results/AGENT for that agent's latest run.
    """
    comparison = compare(load_project(), runs)
    if as_json:
        click.echo(json.dumps(comparison.model_dump(mode="json"), indent=1))
    else:
        click.echo(comparison_text(comparison))


def comparison_text(comparison: Comparison) -> str:
    lines = [
        *table([_run_row(n, run) for n, run in enumerate(comparison.runs, 1)]),
        "",
        *_matrix(comparison),
    ]
    titles = {row.task: row.title for row in comparison.matrix}
    for number, pairing in enumerate(comparison.pairings, 2):
        lines += ["", *_pairing_lines(number, pairing, titles)]
    return "\n".join(lines)


def _run_row(number: int, run: ComparedRun) -> list[str]:
    summary = run.summary
    notes = [
        ", ".join(summary.models) or run.model,
        *(f"{name}={value}" for name, value in run.variables.items()),
        run.label and f"[{run.label}]",
        quantity(summary.errors, "error") if summary.errors else None,
    ]
    return [
        f"#{number} {run.agent}",
        run.id,
        f"{summary.passed}/{summary.counted} passed",
        duration(summary.seconds) if summary.timed else "replayed",
        dollars(summary.usage.agent.cost_usd),
        " ".join(filter(None, [*notes, None if run.status is RunStatus.FINISHED else f"({run.status})"])),
    ]


def _matrix(comparison: Comparison) -> Iterator[str]:
    rows = comparison.matrix
    if len(rows) > _MOST_ROWS:
        rows = [row for row in rows if row.changed or len(set(map(_cell, row.cells))) > 1][:_MOST_ROWS]
    one_agent = len({run.agent for run in comparison.runs}) == 1
    names = [
        run.variant if one_agent and run.variant else f"{run.agent} {run.variant}".strip()
        for run in comparison.runs
    ]
    head = ["Task (passed, score)", *(f"#{n} {name}" for n, name in enumerate(names, 1)), ""]
    body = [
        [
            task_name(row.task, row.title),
            *map(_cell, row.cells),
            "changed, not compared" if row.changed else "",
        ]
        for row in rows
    ]
    yield from table([head, *body])
    if len(rows) < len(comparison.matrix):
        yield f"{len(rows)} of {len(comparison.matrix)} tasks, of those that differ; --json has them all"


def _cell(cell: TaskTally | None) -> str:
    if cell is None:
        return "–"
    if not cell.trials:
        return "! error"
    mark = "✔" if cell.passed == cell.trials else "◐" if cell.passed or cell.score else "✗"
    scored = "" if cell.score is None else f", {score(cell.score)}"
    errors = f" ({quantity(cell.errors, 'error')})" if cell.errors else ""
    return f"{mark} {cell.passed}/{cell.trials}{scored}{errors}"


def _pairing_lines(number: int, pairing: Pairing, titles: dict[str, str]) -> Iterator[str]:
    if pairing.gate:
        yield from _gate_lines(number, pairing.gate)
    if rate := pairing.pass_rate:
        yield click.style(f"#{number} against #1, on {quantity(rate.tasks, 'paired task')}", bold=True)
        yield from table(list(_change_rows(pairing, rate)), "  ")
        if rate.comparable:
            beyond = rate.beyond_suite
            span = f"{points(beyond.interval.low)} to {points(beyond.interval.high)} points"
            yield f"  On other tasks like these, the pass rate: {_DIRECTIONS[beyond.direction]} ({span})"
    else:
        yield f"#{number} and #1 have no task that is the same in both and has counted trials in both"
    yield from _check_lines(pairing)
    rules_differ = "rules" in pairing.scoring_changes
    if pairing.judges_differ:
        yield "  The runs had different judges or judge's instructions, so what was judged is not compared."
    if "user" in pairing.scoring_changes:
        yield "  Different models played the user, so a difference may not be the agent's."
    if rules_differ:
        yield "  The runs had different security rules, hooks or evaluators, so scores are not compared."
    if pairing.judges_differ or rules_differ:
        yield f"  To score a run as the project does now: agentgauge rescore {one_line(pairing.baseline)}"
    clear = {*pairing.clearly_worse, *pairing.clearly_better}
    for title, tasks in (
        ("Worse, by more than noise", pairing.worse_beside_gate),
        ("Better, by more than noise", pairing.clearly_better),
        ("New security hits", pairing.new_security_hits),
        ("Passed less often, perhaps by chance", [task for task in pairing.worse if task not in clear]),
        ("Earned less partial credit, perhaps by chance", pairing.lower_outcome),
        ("Passed more often, perhaps by chance", [task for task in pairing.better if task not in clear]),
        ("Changed, not compared", pairing.changed),
        ("New, not compared", pairing.new),
        ("Dropped, not compared", pairing.dropped),
        ("Without a counted trial, not compared", pairing.unmeasured),
    ):
        if tasks:
            names = [task_name(task, titles.get(task, "")) for task in tasks]
            yield f"  {title}: {listed(names, _MOST_NAMED, one_line)}"


def _gate_lines(number: int, gate: GateVerdict) -> Iterator[str]:
    verdict = ENGLISH.code(gate.standing).lower()
    yield click.style(
        f"#{number} is a gate against #1: {verdict}, after {quantity(gate.trials, 'trial')}", bold=True
    )
    for evidence in gate.evidence[:_MOST_NAMED]:
        task, before, now, finding = evidence_row(evidence)
        yield f"  {one_line(gate.name_of(task))}: {before} → {now} — {finding}"
    yield "  The other figures leave out the gate's extra trials, so they can show less."


def _check_lines(pairing: Pairing) -> Iterator[str]:
    changes = pairing.checks
    is_paired = all(change.tasks for change in changes)
    if len(changes) < 2 and is_paired:  # a lone check says what the outcome does
        return
    subject = "By check" if is_paired else "By check, over different conversations"
    yield f"  {subject} (the intervals hold together):"
    rows = [
        [
            one_line(change.check, 40),
            f"{percent(change.before)} → {percent(change.after)}",
            f"95% interval {points(change.low)} to {points(change.high)} points",
            _DIRECTIONS[change.direction],
        ]
        for change in changes[:_MOST_NAMED]
    ]
    yield from table(rows, "    ")
    if fell := [change.check for change in changes if change.direction == "worse"]:
        yield f"  Checks that fell, by more than noise: {listed(fell, _MOST_NAMED, one_line)}"


def _change_rows(pairing: Pairing, rate: Difference) -> Iterator[list[str]]:
    def row(name: str, change: Change | None, shown: Formatter) -> list[str]:
        if change is None:
            return [name, "unknown", "", "", ""]
        low, high = signed(change.interval.low, shown), signed(change.interval.high, shown)
        comparable = not isinstance(change, Difference) or change.comparable
        return [
            name if change.tasks == rate.tasks else f"{name} ({quantity(change.tasks, 'task')})",
            f"{shown(change.before)} → {shown(change.after)}",
            signed(change.difference, shown),
            f"95% interval {low} to {high}",
            _DIRECTIONS[change.direction] if comparable else "scored differently",
        ]

    yield row("pass rate", rate, lambda share: percent(share, keep_zero=True))
    if pairing.score:
        yield row("score", pairing.score, score)
    for name, difference in pairing.dimensions.items():
        yield row(name, difference, score)
    yield row("time a trial", pairing.seconds, duration)
    yield row("cost a trial", pairing.cost_usd, dollars)
