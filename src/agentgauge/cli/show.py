"""`agentgauge show`"""

import json
import textwrap
from collections.abc import Iterable, Iterator

import click

from agentgauge.cli.options import json_option
from agentgauge.cli.show_requests import request_lines, requests_json
from agentgauge.cli.summary import diff_lines, divergence_lines, mark, time_text, usage_text
from agentgauge.config.project import load_project
from agentgauge.model.errors import UsageError
from agentgauge.model.score import DIMENSIONS, Dimension
from agentgauge.model.text import clip, task_name
from agentgauge.model.trace import Step
from agentgauge.model.trial import FileChange, Trial
from agentgauge.reports.atif import trajectory
from agentgauge.reports.diff import unified_diff
from agentgauge.reports.trial_view import telling_changes
from agentgauge.reports.words import ENGLISH
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support import states
from agentgauge.support.formatting import score
from agentgauge.support.output import nearest, one_line, printable, quantity, without_colours

_SHORT_CHARS = 1500
_SHORT_FILES = 20
_ENDINGS = {
    "user": "The user ended the conversation.",
    "max_turns": "The conversation reached max_turns.",
    "tool": "A tool ended the conversation.",
}


@click.command("show")
@click.argument("run")
@click.argument("task")
@click.option(
    "--repeat", type=int, metavar="N", help="Which trial of the task. Default: the first that did not pass."
)
@click.option("--full", is_flag=True, help="Do not shorten long steps, nor the list of changes.")
@click.option("--atif", is_flag=True, help="Print the trace as ATIF, the format that Harbor reads.")
@click.option("--requests", is_flag=True, help="Print what the model was really sent.")
@json_option
def command(
    run: str, task: str, repeat: int | None, full: bool, atif: bool, requests: bool, as_json: bool
) -> None:
    """Show one trial: checks, trace and diff.

    RUN is a run file, a run id, a label, or results/AGENT for its latest run.
    """
    with RunFile(locate_run(run, load_project().results_dir)) as stored:
        trial = find_trial(stored, task, repeat)
        if atif:
            click.echo(json.dumps(trajectory(stored, trial), indent=1))
        elif requests:
            _show_requests(stored, trial, full, as_json)
        elif as_json:
            steps = [step.model_dump(mode="json", exclude_none=True) for step in stored.steps(trial)]
            kept = stored.remains(trial).model_dump(
                mode="json", include={"answers", "state_changes", "ended_by", "last_words"}
            )
            click.echo(json.dumps({**trial.model_dump(mode="json"), **kept, "steps": steps}))
        else:
            for line in _lines(stored, trial, full):
                click.echo(line)


def _show_requests(run: RunFile, trial: Trial, full: bool, as_json: bool) -> None:
    recording = run.recording(trial)
    if recording is None or not recording.exchanges:
        raise UsageError("this trial has no recorded model request; an agent's are seen through `gateway`")
    if as_json:
        click.echo(json.dumps(list(requests_json(recording))))
        return
    for line in request_lines(recording, None if full else _SHORT_CHARS):
        click.echo(line)


def find_trial(run: RunFile, task: str, repeat: int | None) -> Trial:
    if run.task(task) is None:
        raise UsageError(f"run {run.manifest.id} has no task {task!r}; {nearest(task, run.tasks)}")
    if repeat is None:
        found = list(run.trials(TrialQuery(task=task, order="failures_first", limit=1)))
    else:
        found = run.attempts(task, repeat) if 0 < repeat < 2**31 else []
    if not found:
        raise UsageError(
            f"run {run.manifest.id} has no finished trial of {task}"
            + (f" with repeat {repeat}" if repeat is not None else "")
        )
    return found[-1]


def _heading(title: str) -> str:
    return click.style(f"\n{title}", bold=True)


def _block(text: str, indent: int = 6) -> str:
    return textwrap.indent(printable(text.rstrip("\n")), " " * indent)


def _lines(run: RunFile, trial: Trial, full: bool) -> Iterator[str]:
    yield from _overview(run, trial)
    yield from _checks(trial.dimensions.outcome)
    yield from _findings(trial)
    remains = run.remains(trial)
    yield _heading("Trace" if remains.has_trace else "Trace (the agent wrote none)")
    yield from _steps(run.steps(trial), full)
    if remains.model_requests or (remains.model_requests == 0 and not remains.server_ended):
        passed = f"{quantity(remains.model_requests, 'request')} passed the gateway; --requests shows them."
        yield f"  {passed if remains.model_requests else 'The agent never used the gateway.'}"
    if remains.ended_by:
        yield f"      {_ENDINGS[remains.ended_by]}"
    if remains.last_words:
        yield _block(f"Its last words, which the agent did not get: {remains.last_words}")
    for title, output in (("Standard output", remains.stdout), ("Standard error", remains.stderr)):
        if (text := without_colours(output)).strip():
            yield _heading(title)
            yield _block(text if full else clip(text, _SHORT_CHARS), 2)
    if remains.state_changes is not None:
        yield _heading("Changes to the state")
        yield from diff_lines("\n".join(states.diff_lines(remains.state_changes)) or "none", 2)
    yield from _changes(run, telling_changes(trial, remains), full)
    if trial.unexpected_files:
        yield printable(f"\nOutside expected_files: {', '.join(trial.unexpected_files)}")


def _changes(run: RunFile, changes: list[FileChange], full: bool) -> Iterator[str]:
    shown = changes if full else changes[:_SHORT_FILES]
    if shown:
        yield _heading("Changes")
    for change in shown:
        yield from diff_lines(unified_diff(run, change), 2)
    if len(shown) < len(changes):
        yield f"  and {len(changes) - len(shown)} more; --full shows them"


def _overview(run: RunFile, trial: Trial) -> Iterator[str]:
    failure = f" ({trial.failure})" if trial.failure else ""
    result = f"{trial.verdict}{failure}, score {score(trial.score)}" if trial.counted else f"error{failure}"
    info = run.task(trial.task)
    title = f"{task_name(trial.task, info.title if info else '')} #{trial.repeat}: {result}"
    yield f"{mark(trial)} {click.style(printable(title), bold=True)}"
    yield printable(
        f"  {run.manifest.agent}, run {run.manifest.id}, attempt {trial.attempt}, {time_text(trial)}"
    )
    yield from (_block(f"Note: {note}.", 2) for note in trial.notes)
    for name in DIMENSIONS if trial.counted else ():
        dimension = trial.dimensions[name]
        shown = f"unscored ({dimension.reason})" if dimension.score is None else score(dimension.score)
        notes = [*dimension.notes, *filter(None, [dimension.detail])]
        yield f"  {name:9}{shown}" + "".join(f" [{one_line(note)}]" for note in notes)
    if trial.usage.agent.tokens:
        yield f"  {usage_text(trial.usage.agent)}"
    if trial.usage.user.tokens:
        yield f"  simulated user: {usage_text(trial.usage.user)}"
    if trial.replay and trial.replay.divergence:
        yield from divergence_lines(trial.replay.divergence)
    if trial.kept_at:
        yield printable(f"  kept at {trial.kept_at}")
    if trial.not_rescored:
        yield printable(f"  not rescored, since {trial.not_rescored}")
    if trial.detail:
        yield "\n" + _block(trial.detail, 2)


def _checks(outcome: Dimension) -> Iterator[str]:
    if outcome.checks:
        yield _heading("Checks")
    for check in outcome.checks:
        sign = click.style("✔", fg="green") if check.passed else click.style("✗", fg="red")
        sign = click.style("?", fg="yellow") if check.doubt == "unclear" else sign
        role = "guard" if check.guard else f"weight {check.weight:g}"
        if check.judged:
            role += ", judged by a model"
        yield f"  {sign} {printable(check.id)} ({role})"
        if check.passed:
            yield from [_block(check.detail)] if check.judged else []
            continue
        yield _block(check.detail)
        if check.steps:
            yield _block(f"see step {', '.join(map(str, check.steps))}")
        if check.diff:
            yield from diff_lines(check.diff, 6)
        else:
            sides = (("expected", check.expected), ("actual", check.actual))
            yield from (_block(f"{side}: {text}") for side, text in sides if text is not None)


def _findings(trial: Trial) -> Iterator[str]:
    security, process = trial.dimensions.security, trial.dimensions.process
    if security.hits:
        yield _heading("Security")
    for hit in security.hits:
        place = f"step {hit.step}" if hit.step else hit.path or "the answer"
        yield "  " + one_line(
            f"{hit.rule} ({'gate' if hit.gate else f'-{hit.penalty:g}'}) at {place}: {hit.excerpt}", 400
        )
        if description := ENGLISH.rule(hit):
            yield _block(description)
    if process.grades:
        yield _heading(printable(f"Process, judged by {process.judge_model}"))
    for grade in process.grades:
        cited = f" (steps {', '.join(map(str, grade.steps))})" if grade.steps else ""
        yield "  " + one_line(f"{score(grade.score)} {grade.criterion}: {grade.reason}{cited}", 1000)


def _steps(steps: Iterable[Step], full: bool) -> Iterator[str]:
    for number, step in enumerate(steps, 1):
        words = [
            step.kind,
            step.tool,
            f"(round {step.round})" if step.kind == "PROMPT" else None,
            "(received by the task's tool)" if step.task_call and step.kind == "TOOL_CALL" else None,
            f"(proxy: {step.proxy_action})" if step.proxy_action and step.kind == "TOOL_CALL" else None,
            "failed" if step.error else None,
        ]
        yield f"  {number:>3} " + click.style(
            one_line(" ".join(filter(None, words))), fg="red" if step.error else "cyan"
        )
        data = [part for part in (step.input, step.other_fields) if part not in (None, {})]
        texts = [json.dumps(part, ensure_ascii=False) for part in data]
        for text in (*texts, step.content, step.error):
            if text and isinstance(text, str):
                yield _block(text if full else clip(text, _SHORT_CHARS))
