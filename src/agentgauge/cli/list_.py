"""`agentgauge list`"""

import click

from agentgauge.cli.errors import report_task_error
from agentgauge.cli.options import json_option, run_options
from agentgauge.cli.tables import table
from agentgauge.config.project import load_project
from agentgauge.model.task import BrokenTask
from agentgauge.planning.catalogue import Catalogue, Numbered, catalogue, numbered_tasks
from agentgauge.planning.plan import open_suite
from agentgauge.support.output import printable

_WIDEST_COLUMN = 60


@click.command("list")
@run_options("suite", "tasks", "tags")
@json_option
def command(suite: str | None, tasks: tuple[str, ...], tags: tuple[str, ...], as_json: bool) -> None:
    """List tasks with their numbers, agents and connectors."""
    project = load_project()
    found = open_suite(project, suite)
    numbered = numbered_tasks(found, tasks, tags)
    for _, task in numbered:
        for problem in task.problems if isinstance(task, BrokenTask) else ():
            report_task_error(str(problem))
    if as_json:
        click.echo(catalogue(project, found, numbered).model_dump_json())
    else:
        click.echo(_text(catalogue(project, found), numbered))


def _text(found: Catalogue, numbered: Numbered) -> str:
    tasks = [
        (number, task.id, 1, "(does not load)", "")
        if isinstance(task, BrokenTask)
        else (number, task.id, len(task.prompts), task.title, ", ".join(task.tags))
        for number, task in numbered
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
