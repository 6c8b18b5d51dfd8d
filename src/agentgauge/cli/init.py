"""`agentgauge init`"""

from pathlib import Path

import click

from agentgauge.cli.scaffolding import scaffold
from agentgauge.cli.summary import shown_path
from agentgauge.config.project import load_project


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--task", metavar="NAME", help="Add only a task of this name, to start from.")
def command(folder: Path, task: str | None) -> None:
    """Write example config, an example agent, a first task and schemas for editors. Existing files stay."""
    written = scaffold(load_project(folder), task)
    for path in written:
        click.echo(f"  wrote {shown_path(path)}")
    click.echo(
        "Editor schemas are in config/schemas/." + ("" if written else " Everything else was there already.")
    )
    if any(path.name == "my_agent.py" for path in written):
        click.echo("\nNext:\n  agentgauge run --agent my-agent\n  agentgauge audit\n  agentgauge serve")
