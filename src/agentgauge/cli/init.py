"""`agentgauge init`: writes a first config, agent and task, and never replaces a file of the user's."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import click

from agentgauge.cli.editor_schemas import editor_schemas
from agentgauge.cli.summary import shown_path
from agentgauge.config.project import Project, load_project
from agentgauge.model.errors import UsageError
from agentgauge.support.documents import find_file
from agentgauge.support.output import replacing
from agentgauge.support.trees import walk

_TEMPLATES = Path(__file__).parent.parent / "scaffold"
EXAMPLE_TASK = "sum-orders"


def _templates(name: str) -> dict[str, str]:
    files = walk(_TEMPLATES / name)
    return {path: Path(entry).read_text(encoding="utf-8") for path, entry in files if entry.is_file()}


def _write_new(folder: Path, files: dict[str, str]) -> Iterator[Path]:
    for name, text in files.items():
        path = folder / name
        if not find_file(path.parent, path.name) and not path.is_symlink():
            with replacing(path) as file:
                file.write(text)
            yield path


def write_schemas(folder: Path) -> None:
    """Writes the editors' schemas, replacing old ones, since they are generated."""
    for name, schema in editor_schemas().items():
        with replacing(folder / name) as file:
            print(json.dumps(schema, indent=1, ensure_ascii=False), file=file)


def scaffold(project: Project, task: str | None = None, *, service: bool = False) -> list[Path]:
    """The files written: one new task if it is named, else whatever a first project lacks."""
    if task is not None and (not task or "/" in task or task.startswith(".")):
        raise UsageError(f"{task!r} cannot be the name of a task's folder")
    if task and (project.tasks_dir / task).exists():
        raise UsageError(f"{project.tasks_dir / task} exists already")
    schemas = project.root / "config" / "schemas"
    write_schemas(schemas)
    written = [] if task else _scaffold_project(project, service=service)
    if task or not (service or (project.tasks_dir.is_dir() and any(project.tasks_dir.iterdir()))):
        written += _scaffold_task(project.tasks_dir / (task or EXAMPLE_TASK), schemas)
    return written


def _scaffold_project(project: Project, *, service: bool) -> list[Path]:
    files = _templates("project")
    if service or project.config_files[-1].exists():
        del files["config/agent.yaml"], files["my_agent.py"]
    if service:
        files |= _templates("service")
    ours = [
        folder for folder in (project.work_dir, project.results_dir) if folder.is_relative_to(project.root)
    ]
    files[".gitignore"] = "".join(f"/{folder.relative_to(project.root)}/\n" for folder in ours)
    return list(_write_new(project.root, files))


def _scaffold_task(folder: Path, schemas: Path) -> list[Path]:
    files, way = _templates("task"), os.path.relpath(schemas, folder)
    files["task.yaml"] = f"# yaml-language-server: $schema={way}/task.schema.json\n{files['task.yaml']}"
    pointer = json.dumps(f"{way}/ground_truth.schema.json")
    files["ground_truth.json"] = files["ground_truth.json"].replace("{", f'{{\n  "$schema": {pointer},', 1)
    return list(_write_new(folder, files))


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--task", metavar="NAME", help="Add only a task of this name, to start from.")
@click.option(
    "--service", is_flag=True, help="Start from an agent that is an HTTP server, and some questions."
)
def command(folder: Path, task: str | None, service: bool) -> None:
    """Write example config, an example agent, a first task and schemas for editors. Existing files stay."""
    project = load_project(folder)
    has_agents = project.config_files[-1].exists()
    written = scaffold(project, task, service=service)
    for path in written:
        click.echo(f"  wrote {shown_path(path)}")
    click.echo(
        "Editor schemas are in config/schemas/." + ("" if written else " Everything else was there already.")
    )
    if any(path.name == "my_agent.py" for path in written):
        click.echo("\nNext:\n  agentgauge run --agent my-agent\n  agentgauge audit\n  agentgauge serve")
    if service and not task:
        if has_agents:
            click.echo(f"\nAdd this entry to your agents:\n\n{_templates('service')['config/agent.yaml']}")
        click.echo("\nNext:\n  agentgauge run --agent my-service --suite questions.csv")
