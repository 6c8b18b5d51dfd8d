"""Writes a run's three reports."""

from pathlib import Path
from typing import TextIO

from agentgauge.reports.html_report import write_html
from agentgauge.reports.json_report import write_overview_json
from agentgauge.reports.markdown_report import write_markdown
from agentgauge.reports.overview import Overview
from agentgauge.reports.words import Words
from agentgauge.store.reader import RunFile
from agentgauge.support.output import replacing

REPORTS = ("report.json", "report.md", "report.html")


def write_reports(run: RunFile, folder: Path, lang: str = "en") -> None:
    """They come from the run file alone, so building them again gives the same bytes."""
    overview = Overview(run)
    for name in REPORTS:
        with replacing(folder / name) as out:
            write_report(overview, name, lang, out)


def write_report(overview: Overview, name: str, lang: str, out: TextIO) -> None:
    if name == "report.json":
        write_overview_json(overview, out)
    elif name == "report.md":
        write_markdown(overview, Words(lang), out)
    else:
        write_html(overview, Words(lang), out)
