"""`agentgauge list`"""

from typing import Any

import click
from rich.cells import cell_len, set_cell_size

from agentgauge.api.catalogue import Catalogue, catalogue
from agentgauge.cli.options import json_option, run_options
from agentgauge.config.project import load_project
from agentgauge.support.output import one_line, printable

_WIDEST_COLUMN = 60


@click.command("list")
@run_options("suite", "tasks", "tags")
@json_option
def command(suite: str | None, tasks: tuple[str, ...], tags: tuple[str, ...], as_json: bool) -> None:
    """List tasks with their numbers, agents and connectors."""
    found = catalogue(load_project(), suite, tasks, tags)
    for problem in (problem for task in found.tasks for problem in task.problems):
        click.echo(f"{click.style('task error:', fg='red')} {printable(problem)}", err=True)
    click.echo(found.model_dump_json() if as_json else _text(found))


def _table(rows: list[list[Any]]) -> list[str]:
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [min(_WIDEST_COLUMN, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
    return [
        "  "
        + "  ".join(
            set_cell_size(cell, max(width, cell_len(cell))) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def _text(found: Catalogue) -> str:
    tasks = [
        [
            task.number,
            task.id,
            task.rounds,
            "(does not load)" if task.problems else task.title,
            ", ".join(task.tags),
        ]
        for task in found.tasks
    ]
    agents = [[agent.name, agent.connector, agent.model or "", agent.note] for agent in found.agents]
    return "\n".join(
        [
            click.style(printable(f"Tasks in {found.suite}"), bold=True),
            *_table([["#", "id", "rounds", "title", "tags"], *tasks]),
            click.style("\nAgents", bold=True),
            *_table([["name", "connector", "model", ""], *agents]),
            click.style("\nConnectors", bold=True),
            "  " + printable(", ".join(found.connectors)),
        ]
    )
