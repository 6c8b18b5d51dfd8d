"""Writes a run's three reports, and rebuilds them from stored runs."""

from pathlib import Path
from typing import TextIO

from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.reports.html_report import write_html
from agentgauge.reports.json_report import write_json
from agentgauge.reports.markdown_report import write_markdown
from agentgauge.reports.overview import Overview
from agentgauge.reports.words import Words
from agentgauge.store.locate import all_runs, locate_run, runs_of
from agentgauge.store.reader import RunFile
from agentgauge.support.output import replacing

REPORTS = ("report.json", "report.md", "report.html")


def write_reports(run: RunFile, folder: Path, lang: str = "en") -> None:
    """They come from what is stored alone, so building them again gives the same bytes."""
    overview = Overview(run)
    for name in REPORTS:
        with replacing(folder / name) as out:
            write_report(overview, name, lang, out)


def refresh_reports(project: Project, run: RunFile) -> None:
    """Writes the agent's reports again, if they are of this run."""
    folder = project.results_dir / run.manifest.agent
    if [path.resolve() for path in runs_of(folder)[:1]] == [run.path.resolve()]:
        write_reports(run, folder, run.manifest.options.lang or project.app.lang)


def write_report(overview: Overview, name: str, lang: str, out: TextIO) -> None:
    if name == "report.json":
        write_json(overview, out)
    elif name == "report.md":
        write_markdown(overview, Words(lang), out)
    else:
        write_html(overview, Words(lang), out)


def rebuild_reports(
    project: Project,
    results: Path | None = None,
    run: str | None = None,
    lang: str | None = None,
    out: Path | None = None,
) -> list[Path]:
    """Each report.html written: of the run, else the latest in `results`, else the latest of each agent."""
    if run:
        in_folder = results and results / "runs" / f"{run}.db"
        paths = [in_folder if in_folder and in_folder.is_file() else locate_run(run, project.results_dir)]
    elif results and not all_runs(results):
        paths = [locate_run(results, project.results_dir)]
    else:
        folder = results or project.results_dir
        paths = list({path.parent: path for path in reversed(all_runs(folder))}.values())
        if not paths:
            raise UsageError(f"there are no runs in {folder}; `agentgauge run` makes one")
    if out and len(paths) > 1:
        raise UsageError("--out holds the reports of one run; choose it with --results or --run")
    return [_rebuild(project, path, lang, out) for path in paths]


def _rebuild(project: Project, path: Path, lang: str | None, out: Path | None) -> Path:
    folder = out or (path.parent.parent if path.parent.name == "runs" else path.parent)
    with RunFile(path) as run:
        write_reports(run, folder, lang or run.manifest.options.lang or project.app.lang)
    return (folder / "report.html").resolve()
