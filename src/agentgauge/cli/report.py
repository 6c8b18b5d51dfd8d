"""`agentgauge report`"""

from pathlib import Path

import click

from agentgauge.cli.options import run_options
from agentgauge.cli.summary import shown_path
from agentgauge.config.project import load_project
from agentgauge.reports.write import rebuild_reports


@click.command("report")
@click.option(
    "--results",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="An agent's folder, such as results/demo-local. Default: every agent's.",
)
@click.option("--run", metavar="RUN", help="A run id or run file. Default: the latest.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write here instead of the agent's folder.",
)
@run_options("lang")
def command(results: Path | None, run: str | None, out: Path | None, lang: str | None) -> None:
    """Rebuild report.html, report.md and report.json from a stored run."""
    for report in rebuild_reports(load_project(), results, run, lang, out):
        click.echo(f"Report: {shown_path(report)}")
