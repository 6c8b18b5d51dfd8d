"""`agentgauge import git`"""

import asyncio
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from agentgauge.config.project import load_project
from agentgauge.importers.git.commits import Repository
from agentgauge.importers.git.importing import CommitResult, ImportOptions, import_commits
from agentgauge.model.errors import ExitCode, UsageError
from agentgauge.support.output import one_line, printable, quantity


def _show(result: CommitResult) -> None:
    word, colour = ("task", "green") if result.task else ("left out", "yellow" if result.fault else None)
    subject = one_line(result.commit.subject, 50)
    line = printable(f"{result.commit.id[:8]}  {subject:50}  {result.detail}")
    click.echo(f"{click.style(word.ljust(8), fg=colour)}  {line}")
    for note in result.notes:
        click.echo(printable(f"{'':20}note: {note}"))


def import_git(
    source: Path, out: Path, named: Sequence[str], last: int | None, chosen: dict[str, Any]
) -> None:
    options, repository = ImportOptions(**chosen), Repository(source)
    if options.python and not re.fullmatch(r"3\.\d+(?:\.\d+)?", options.python):
        raise UsageError(f"--python takes a version such as 3.12, not {options.python!r}")
    commits = (
        repository.last(last)
        if last
        else list({each.id: each for each in map(repository.named, named)}.values())
    )
    click.echo(printable(f"Trying {quantity(len(commits), 'commit')} of {repository.name}"))
    results = asyncio.run(import_commits(load_project(), repository, commits, out.resolve(), options, _show))
    tasks, faults = sum(bool(result.task) for result in results), sum(result.fault for result in results)
    click.echo(printable(f"Imported {quantity(tasks, 'task')} into {out}; left out {len(results) - tasks}."))
    if faults:
        click.echo(f"A fault of the network or the machine left out {faults}; run this again to add them.")
    if tasks:
        click.echo(
            printable(f"To try them: agentgauge run --agent reference --suite {shlex.quote(str(out))}")
        )
    sys.exit(ExitCode.INCONCLUSIVE if faults or not tasks else ExitCode.DONE)
