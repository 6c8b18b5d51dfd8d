"""`agentgauge import`"""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from agentgauge.importers.drafts import TaskDraft, write_tasks
from agentgauge.importers.exercism import LANGUAGES, read_exercism
from agentgauge.importers.humaneval import read_humaneval
from agentgauge.importers.questions import question_drafts
from agentgauge.model.errors import UsageError
from agentgauge.support.output import listed, one_line, printable, quantity
from agentgauge.tasks.questions.reader import QuestionTable
from agentgauge.tasks.questions.suite_file import Match, SuiteFile

if TYPE_CHECKING:
    from agentgauge.recorded.conversation import Transcript


@click.group("import")
def command() -> None:
    """Turn commits, a conversation, a public suite or a table into task folders, directly under --out."""


def _importer(function: Callable[..., None]) -> click.Command:
    for decorate in (
        click.option("--force", is_flag=True, help="Replace task folders that exist and differ."),
        click.option(
            "--out",
            required=True,
            metavar="DIR",
            type=click.Path(file_okay=False, path_type=Path),
            help="Where the task folders go.",
        ),
        click.argument("src", type=click.Path(exists=True, path_type=Path)),
    ):
        function = decorate(function)
    return command.command()(function)


def _write(drafts: Sequence[TaskDraft], out: Path, force: bool, agent: str = "reference") -> None:
    imported = write_tasks(drafts, out, replace=force)
    unchanged = f"; {imported.unchanged} more were there already" if imported.unchanged else ""
    click.echo(printable(f"Imported {quantity(imported.written, 'task')} into {out}{unchanged}."))
    click.echo(printable(f"To try them: agentgauge run --agent {agent} --suite {shlex.quote(str(out))}"))


@_importer
@click.option(
    "--language",
    "languages",
    multiple=True,
    type=click.Choice(list(LANGUAGES.values()), case_sensitive=False),
    help="Only this language. Default: both.",
)
def exercism(src: Path, out: Path, force: bool, languages: tuple[str, ...]) -> None:
    """Exercism's Python and JavaScript exercises: a track, polyglot-benchmark, or one exercise."""
    exercises = read_exercism(src, languages)
    _write(exercises.drafts, out, force)
    if exercises.left_out:
        click.echo(f"Left out: {exercises.left_out} exercises in other languages.")
    if any(check["type"] == "jest" for draft in exercises.drafts for check in draft.checks):
        click.echo(
            "JavaScript tasks need: npm install --global jest@29 @exercism/babel-preset-javascript@0.2"
        )


@_importer
@click.option("--commit", "named", multiple=True, metavar="SHA", help="This commit. More may follow it.")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="The last N commits of the branch.")
@click.option("--tests", multiple=True, metavar="PATH", help="Run only these tests. Default: all.")
@click.option("--with", "dependencies", multiple=True, metavar="PACKAGE", help="Install this too.")
@click.option("--python", metavar="VERSION", help="Default: that of agentgauge, if the project allows it.")
@click.option("--test-command", metavar="COMMAND", help="In place of pytest. It must write JUnit XML.")
@click.option(
    "--report", default="junit.xml", show_default=True, metavar="GLOB", help="Where it writes that."
)
@click.option("--setup", metavar="COMMAND", help="Installs what it needs. Known for npm, pnpm, Yarn and Go.")
@click.option(
    "--timeout",
    "timeout_sec",
    type=click.FloatRange(min=1),
    default=600,
    show_default=True,
    metavar="SEC",
    help="For one run of the tests.",
)
@click.option("--keep-weak", is_flag=True, help="Keep a commit whose tests also pass a damaged fix.")
@click.option("--sandbox", type=click.Choice(["native", "container", "none"]), help="As for run.")
@click.argument("more", nargs=-1, metavar="")
def git(
    src: Path, out: Path, named: tuple[str, ...], more: tuple[str, ...], last: int | None, **options: Any
) -> None:
    """One task for each commit of a git repository that changes both code and tests.

    Runs the repository's build and tests. Exits 3 when no commit makes a task, or a fault left one out.
    """
    from agentgauge.cli.import_git import import_git  # the runner is slow to import

    if bool(named) == bool(last) or (more and not named):
        raise click.UsageError("choose the commits with either --commit or --last")
    import_git(src, out, [*named, *more], last, options)


@_importer
@click.option(
    "--ignore-field", "ignored", multiple=True, metavar="NAME", help="Drop this field instead of refusing it."
)
def humaneval(src: Path, out: Path, force: bool, ignored: tuple[str, ...]) -> None:
    """HumanEval: its checkout, or a .jsonl or .jsonl.gz file in its shape."""
    _write(read_humaneval(src, ignored), out, force)


@_importer
@click.option(
    "--match",
    type=click.Choice(get_args(Match), case_sensitive=False),
    help="How answers are compared, where a row does not say. Default: it follows from each expected answer.",
)
@click.option("--id-column", metavar="HEADING", help="The column of ids.")
@click.option("--prompt-column", metavar="HEADING", help="The column of prompts.")
@click.option("--expected-column", metavar="HEADING", help="The column of expected answers.")
@click.option("--sheet", metavar="NAME", help="Of a workbook that has several tables.")
@click.option("--encoding", default="utf-8", show_default=True, help="Such as gbk, cp1252 or utf-16.")
def csv(
    src: Path, out: Path, force: bool, match: Match | None, sheet: str | None, encoding: str, **columns: str
) -> None:
    """A CSV, TSV, XLSX or JSON Lines file with one task a row: id, prompt and expected answer.

    `--suite SRC` runs such a file without importing it.
    """
    headings = {name.removesuffix("_column"): heading for name, heading in columns.items() if heading}
    table = QuestionTable(
        src, SuiteFile(data=src.name, match=match, sheet=sheet, encoding=encoding), headings
    )
    drafts = list(question_drafts(table))
    click.echo(printable("\n".join(table.notes)))
    _write(drafts, out, force)


@command.command()
@click.argument("src", type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the task folders go. Default: the project's tasks.",
)
@click.option("--force", is_flag=True, help="Replace task folders that exist and differ.")
@click.option("--failed", is_flag=True, help="Of a run: a task for each failure, with its id and its checks.")
@click.option(
    "--turn",
    type=click.IntRange(min=1),
    metavar="N",
    help="The user's message that becomes the prompt. Default: the last that the agent answered.",
)
@click.option("--id", "task_id", metavar="NAME", help="Of the new task. Default: from the file's name.")
@click.option("--task", metavar="ID", help="Of a run file: the task whose trial to take.")
@click.option(
    "--repeat", type=int, metavar="N", help="Which of its trials. Default: the first that did not pass."
)
@click.option(
    "--system-prompt", is_flag=True, help="Keep the recorded system prompt, and give it to every agent."
)
def trace(
    src: Path,
    out: Path | None,
    force: bool,
    failed: bool,
    turn: int | None,
    task_id: str | None,
    task: str | None,
    repeat: int | None,
    system_prompt: bool,
) -> None:
    """A conversation that went wrong: a file that `score` reads, or a run with --task or --failed."""
    from agentgauge.config.project import load_project  # these are slow to import
    from agentgauge.importers.traces.drafting import Replay

    out = out or Path(os.path.relpath(load_project().tasks_dir))
    if failed:
        if task or task_id or repeat:
            raise click.UsageError("--failed takes every failure, so give no --task, --repeat or --id")
        _import_failed(src, out, force, turn, system_prompt)
        return
    if not src.exists():
        raise click.UsageError(f"{src} does not exist")
    replays = [Replay(each, turn, src) for each in _conversations(src, task, repeat)]
    name = task_id or (f"{task}-again" if task else src.stem)
    names = [name] if len(replays) == 1 else [f"{name[:50]}-{n}" for n in range(1, len(replays) + 1)]
    drafts = [
        replay.draft(each, keep_system_prompt=system_prompt)
        for replay, each in zip(replays, names, strict=True)
    ]
    imported = write_tasks(drafts, out, replace=force)
    click.echo(printable(f"Imported {quantity(imported.written, 'task')} into {out}."))
    first, folder = replays[0], out / drafts[0].folder_name
    if len(first.prompts) > 1:
        click.echo(printable(f"{folder} starts at the marked turn; choose another with --turn:"))
        for number, prompt in enumerate(first.prompts, 1):
            click.echo(f"{'>' if number == first.turn else ' '} {number:>3}  {one_line(prompt, 90)}")
    for replay, draft in zip(replays, drafts, strict=True):
        if parts := replay.lost_parts:
            lack = f"{draft.id} lacks the user's {listed(parts)}: add each to fixtures/ and to `attachments`."
            click.echo(printable(lack))
    _warn_of_stubs(drafts)
    renamed = {old: new for each in replays for old, new in each.renamed_tools.items()}
    for recorded, offered in renamed.items():
        click.echo(printable(f"The tool {recorded} is offered as {offered}."))
    if first.system_prompt and not system_prompt:
        click.echo("The agent's own system prompt is under test; --system-prompt keeps the recorded one.")
    click.echo(printable(f"Write the checks in {folder / 'ground_truth.json'}, such as:"))
    for tool in first.tools_called[:5]:
        click.echo(f'  {{"type": "tool_not_called", "value": "{tool}"}}')
    click.echo('  {"type": "answer_contains", "value": "..."}')
    audit = shlex.join(["agentgauge", "audit", "--suite", str(out)])
    click.echo(printable(f"Then see that they reject the recording: {audit}"))


def _import_failed(src: Path, out: Path, force: bool, turn: int | None, system_prompt: bool) -> None:
    from agentgauge.config.project import load_project
    from agentgauge.importers.traces.failures import FailedTrials
    from agentgauge.store.locate import locate_run
    from agentgauge.store.reader import RunFile

    project = load_project()
    with RunFile(locate_run(str(src), project.results_dir)) as run:
        failures = FailedTrials(project, run)
        drafts = list(failures.drafts(turn, keep_system_prompt=system_prompt))
    for name, reason in failures.left_out.items():
        click.echo(printable(f"Left out {name}: {reason}"))
    if not drafts:
        click.echo(f"Run {run.manifest.id} has no failure to import.")
        return
    _write(drafts, out, force, "NAME")
    _warn_of_stubs(drafts)


def _warn_of_stubs(drafts: Sequence[TaskDraft]) -> None:
    from agentgauge.importers.traces.mocks import stubs_in
    from agentgauge.model.http import MOCKS_FILE

    for draft in drafts:
        if stubs := stubs_in(draft.files.get(MOCKS_FILE, b"")):
            warning = (
                f"{draft.id} answers {listed(stubs, spelled=str)} with HTTP 501, since the reply was binary "
                f"or not kept whole: write one in its {MOCKS_FILE}."
            )
            click.secho(printable(warning), fg="yellow")


def _conversations(src: Path, task: str | None, repeat: int | None) -> "list[Transcript]":
    from agentgauge.cli.show import find_trial
    from agentgauge.importers.traces.reading import read_file, read_trial
    from agentgauge.store.locate import locate_run
    from agentgauge.store.reader import RunFile

    if not (task or src.is_dir() or src.suffix == ".db"):
        return read_file(src)
    with RunFile(locate_run(str(src), src.parent)) as run:
        if task is None and len(run.tasks) > 1:
            raise UsageError(f"choose a task of this run with --task: {listed(list(run.tasks))}")
        return [read_trial(run, find_trial(run, task or next(iter(run.tasks)), repeat))]
