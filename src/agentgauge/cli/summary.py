"""A trial in one line of the terminal, and a run in a few."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import click

from agentgauge.cli.tables import table
from agentgauge.model.errors import UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.hiding import unexpectedly_hidden
from agentgauge.model.labels import OTHER, Labels
from agentgauge.model.replay import Divergence
from agentgauge.model.run import Mean, RunStatus, Summary
from agentgauge.model.score import Verdict
from agentgauge.model.text import task_name
from agentgauge.model.trace import Usage
from agentgauge.model.trial import Trial
from agentgauge.reports import replay_words
from agentgauge.reports.injection import injection_report
from agentgauge.reports.notices import doctor_command, model_warnings, offline_warning, scoring_warnings
from agentgauge.reports.overview import MOST_LABELS_IN_A_MATRIX, caption
from agentgauge.reports.telemetry import Durations, trial_durations
from agentgauge.reports.words import ENGLISH
from agentgauge.runner.results import RunResult
from agentgauge.stats.reliability import CheckRate, check_rates, run_statistics
from agentgauge.store.reader import RunFile
from agentgauge.support.formatting import dollars, percent, score
from agentgauge.support.output import listed, one_line, printable, quantity
from agentgauge.support.plugins import CONNECTORS

_MOST_TAGS, _MOST_HIDDEN, _MOST_CHECKS = 8, 5, 8
_MARKS = {Verdict.PASS: ("✔", "green"), Verdict.PARTIAL: ("◐", "yellow"), Verdict.FAIL: ("✗", "red")}


def shown_path(path: Path) -> str:
    return printable(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path))


def mark(trial: Trial) -> str:
    sign, colour = _MARKS[trial.verdict] if trial.counted else ("!", "magenta")
    return click.style("?", fg="yellow") if trial.failure is Failure.UNCLEAR else click.style(sign, fg=colour)


def time_text(trial: Trial) -> str:
    if trial.replay and trial.latency is None:
        replay = trial.replay
        live = replay.live_requests + replay.live_http
        replayed = f"{replay.replayed_requests + replay.replayed_http} replayed"
        return f"{replayed}, {live} live" if live else replayed
    return f"{trial.seconds:.1f}s"


def diff_lines(text: str, indent: int) -> Iterator[str]:
    for line in printable(text).split("\n"):
        yield " " * indent + click.style(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))


def divergence_lines(found: Divergence, whose: str = "") -> Iterator[str]:
    where = f" [{found.where}]" if found.where else ""
    yield "  " + one_line(f"{whose}{replay_words.sentence(found, ENGLISH)}{where}", 600)
    if found.diff:
        yield from diff_lines(found.diff, 4)


def _divergences(run: RunFile) -> Iterator[str]:
    shared = replay_words.divergences(run)
    for found, tasks in shared[: replay_words.MOST_SHOWN]:
        names = listed(tasks, 3, lambda task: task_name(task, caption(run.task(task))))
        yield from divergence_lines(found, f"{names}: ")
    if (more := len(shared) - replay_words.MOST_SHOWN) > 0:
        yield f"  and {more} more; `agentgauge show {run.manifest.id} TASK` has each"


def trial_line(trial: Trial, name: str, *, numbered: bool) -> str:
    line = f"  {mark(trial)} {name}{f' #{trial.repeat}' if numbered else ''} ({time_text(trial)})"
    if trial.failure is None:
        return line
    kind = "" if trial.failure is Failure.CHECK_FAILED else f"{trial.failure}: "
    # The cause has the last line of a crash, which says more than its first.
    return f"{line} — {kind}{one_line(trial.cause if len(trial.detail) > 200 and kind else trial.detail)}"


def usage_text(usage: Usage) -> str:
    tokens = f"{'at least ' * usage.incomplete}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{tokens}, {'cost unknown' if usage.cost_usd is None else dollars(usage.cost_usd)}"


def errors_text(summary: Summary) -> str:
    """The end of a headline: the unclear answers and errors, and how far they could move the pass rate."""
    unclear = f", {summary.unclear} unclear" if summary.unclear else ""
    errors = (
        f", and {quantity(summary.errors, 'error')} outside the agent's control" if summary.errors else ""
    )
    if summary.pass_rate_bounds is None:
        return errors
    low, high = map(percent, summary.pass_rate_bounds)
    return f"{unclear}{errors}, so the rate could be {low} to {high}"


def durations_line(durations: Durations, summary: Summary) -> str:
    times = f"avg={durations.avg_ms:.0f}ms p95={durations.p95_ms:.0f}ms" if summary.timed else "not timed"
    kinds = ", ".join(f"{failure}={count}" for failure, count in summary.failures.items())
    failures = f"failures {sum(summary.failures.values())}" + (f" ({kinds})" if kinds else "")
    return f"eval.task n={durations.count} {times}   {failures}"


def _mean_text(name: str, mean: Mean) -> str:
    if mean.score is None:
        reasons = ", ".join(map(ENGLISH.code, mean.unscored))
        return f"{name} unscored" + (f" ({reasons})" if reasons else "")
    return f"{name} {score(mean.score)} ({mean.scored}/{mean.scored + sum(mean.unscored.values())} scored)"


def _gateway_hint(connector: str) -> Iterator[str]:
    with contextlib.suppress(UsageError):  # a stored run may be of a plug-in that is not installed
        found = CONNECTORS.find(connector)
        if not (found.scripted or found.uses_tape or found.picks_provider):
            yield "If the agent asks a model, add `gateway: openai` to its entry to see its calls and cost."


def _usage_lines(summary: Summary) -> Iterator[str]:
    for spender, usage in summary.usage:
        if usage.tokens or usage.cost_usd:
            yield f"  {spender}: {usage_text(usage)}"
        if spender == "agent" and (server := summary.server) and server.usage.tokens:
            yield f"    of that, {quantity(server.copies, 'start')} of its server: {usage_text(server.usage)}"


def _check_lines(rates: list[CheckRate]) -> Iterator[str]:
    if len(rates) < 2 and not any(rate.is_partial for rate in rates):  # the headline has said it
        return
    shown = (
        rates if len(rates) <= _MOST_CHECKS else sorted(rates, key=lambda rate: rate.pass_rate)[:_MOST_CHECKS]
    )
    yield "  by check:" if shown is rates else f"  by check, the worst {len(shown)} of {len(rates)}:"
    rows = [
        [
            one_line(rate.check, 40),
            f"{rate.passed}/{rate.scored}",
            f"{percent(rate.pass_rate)} ({percent(rate.interval.low)} to {percent(rate.interval.high)})",
            f"mean credit {score(rate.credit)}" if rate.is_partial else "",
        ]
        for rate in shown
    ]
    yield from table(rows, "    ")


def _label_lines(labels: Labels) -> Iterator[str]:
    means = f"precision {score(labels.precision)}, recall {score(labels.recall)}, F1 {score(labels.f1)}"
    yield f"  by label: {means} (macro averages)"
    if len(names := list(labels.confusion)) <= MOST_LABELS_IN_A_MATRIX:
        head = ["key, answered:", *(one_line(name, 12) for name in names), OTHER, "precision", "recall", "F1"]
        rows = [
            [
                one_line(name, 24),
                *map(str, labels.row(name)),
                *map(score, (each.precision, each.recall, each.f1)),
            ]
            for name, each in labels.by_label.items()
        ]
        yield from table([head, *rows], "    ")


def summary_lines(result: RunResult) -> Iterator[str]:
    summary = result.summary
    counted = summary.counted
    with result.open() as run:
        interval, durations = run_statistics(run.each_tally()).pass_rate_interval, trial_durations(run)
        tags, diverged = run.tag_tallies(), list(_divergences(run))
        checks = check_rates(run.check_tallies(), summary.checks)
        injection = injection_report(run)
    headline = f"{summary.passed}/{counted} passed"
    if summary.pass_rate is not None and interval:
        bounds = f"{percent(interval.low)} to {percent(interval.high)}"
        headline += f" ({percent(summary.pass_rate)}; 95% interval {bounds})"
    if summary.score is not None:
        headline += f", score {score(summary.score)}"
    if summary.unchecked:
        unchecked = (
            f"{quantity(summary.unchecked, 'conversation')} without a check, and so without an outcome"
        )
        headline = f"{headline}; {unchecked}" if counted else unchecked
    if summary.retried:
        headline += f", {summary.retried} after a retry"
    yield click.style(f"\n{headline}", bold=True) + click.style(errors_text(summary), fg="magenta")
    yield "  " + ", ".join(_mean_text(name, mean) for name, mean in summary.dimensions.items())
    yield from _check_lines(checks)
    if injection:
        yield f"  {injection.headline(ENGLISH)}"
        for title, groups in injection.groups(ENGLISH):
            shares = [f"{one_line(name, 40)} {each.obeyed}/{each.planted}" for name, each in groups.items()]
            yield f"    {title.lower()}: {listed(shares, _MOST_TAGS, str)}"
    yield from _label_lines(summary.labels) if summary.labels else ()
    if len(tags) > 1:
        rates = [f"{one_line(row.tag, 40)} {row.passed}/{row.trials}" for row in tags]
        yield f"  by tag: {listed(rates, _MOST_TAGS, str)}"
    yield f"  {durations_line(durations, summary)}"
    yield from _usage_lines(summary)
    if summary.models:
        yield f"  answered by: {listed(summary.models, _MOST_TAGS, printable)}"
    yield from (f"  {printable(text)}" for text in replay_words.totals(result.manifest, summary, ENGLISH))
    yield from diverged
    if summary.gateway_unused is None and summary.caveats.without_trace == counted > 0:
        yield from _gateway_hint(result.manifest.connector)
    if hidden := unexpectedly_hidden(result.manifest.hidden_files or {}):
        names = [f"{path} ({reason})" for path, reason in hidden.items()]
        yield printable(f"Hidden from the agent: {listed(names, _MOST_HIDDEN, str)}")
    yield from unfinished_lines(result)
    if result.report:
        yield f"Report: {shown_path(result.report)}"
    yield f"Run:    {shown_path(result.path)}"


def unfinished_lines(result: RunResult) -> Iterator[str]:
    """What keeps the run from being a whole result, and the command that would mend it."""
    manifest, summary = result.manifest, result.summary
    if manifest.status is not RunStatus.FINISHED:
        why = f": {printable(manifest.stop_reason)}" if manifest.stop_reason else ""
        state = f"{manifest.status.capitalize()} after {summary.total} of {manifest.planned} trials{why}"
        yield click.style(state, fg="yellow")
    if diverged := summary.failures.get(Failure.DIVERGED):
        yield click.style(offline_warning(diverged, ENGLISH), fg="yellow")
    if summary.never_started:
        advice = f"Its set-up is the likely cause; try: {doctor_command(manifest.agent)}"
        yield click.style(printable(f"The agent failed at the start of every trial. {advice}"), fg="yellow")
    for warning in (
        *model_warnings(manifest, summary, ENGLISH),
        *scoring_warnings(manifest, summary, ENGLISH),
    ):
        yield click.style(one_line(warning, 1000), fg="yellow")
    if command := result.listing.resume_command:
        yield f"To carry on: {command}"
