"""`agentgauge list`"""

import click

from agentgauge.cli.errors import report_task_error
from agentgauge.cli.options import json_option, run_options
from agentgauge.cli.tables import table
from agentgauge.config.project import load_project
from agentgauge.runner.catalogue import Catalogue, catalogue
from agentgauge.support.output import printable

_WIDEST_COLUMN = 60


@click.command("list")
@run_options("suite", "tasks", "tags")
@json_option
def command(suite: str | None, tasks: tuple[str, ...], tags: tuple[str, ...], as_json: bool) -> None:
    """List tasks with their numbers, agents and connectors."""
    found = catalogue(load_project(), suite, tasks, tags)
    for problem in (problem for task in found.tasks for problem in task.problems):
        report_task_error(problem)
    click.echo(found.model_dump_json() if as_json else _text(found))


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
            *(f"  {printable(note)}" for note in found.notes),
            *table([["#", "id", "rounds", "title", "tags"], *tasks], "  ", _WIDEST_COLUMN),
            click.style("\nAgents", bold=True),
            *table([["name", "connector", "model", ""], *agents], "  ", _WIDEST_COLUMN),
            click.style("\nConnectors", bold=True),
            "  " + printable(", ".join(found.connectors)),
        ]
    )
