"""The Markdown report, short enough for a pull request or a CI summary."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from agentgauge.model.score import DIMENSIONS
from agentgauge.model.trial import Trial
from agentgauge.reports.overview import Overview, standing, unscored
from agentgauge.reports.words import Words
from agentgauge.store.reader import TrialQuery
from agentgauge.support.formatting import UNKNOWN, count, duration, percent, score
from agentgauge.support.output import one_line

MAX_ROWS = 200
# Beside Markdown's own marks: what forges turn into links, mentions and formulas.
_MARKS = re.compile(r"[\\`*\[\]<>|~&$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


def write_markdown(overview: Overview, _: Words, out: TextIO) -> None:
    for section in (_verdict, _scores, _failures, _tasks, _unexpected_files, _about):
        out.writelines(f"{line}\n" for line in section(overview, _))


def markdown_text(text: str) -> str:
    return _MARKS.sub(r"\\\g<0>", one_line(text, 400))


def markdown_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(head)} |"
    yield "|" + " --- |" * len(head)
    yield from (f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
    yield ""


def _left_out(total: int, _: Words) -> Iterator[str]:
    if total > MAX_ROWS:
        yield _("{shown} of {total} are shown. report.json has them all.", shown=MAX_ROWS, total=total) + "\n"


def _verdict(overview: Overview, _: Words) -> Iterator[str]:
    manifest, summary = overview.manifest, overview.summary
    yield f"# {markdown_text(manifest.project_name)}: {markdown_text(manifest.agent)}\n"
    rate = f" · {percent(summary.pass_rate)} · {overview.interval(_)}" if overview.counted else ""
    yield f"**{overview.headline(_)}**{markdown_text(rate) and ' ' + markdown_text(rate)}\n"
    yield from (f"> {markdown_text(notice.text)}\n" for notice in overview.notices(_))
    counts = [summary.total, summary.passed, summary.partial, summary.failed, summary.errors]
    yield from markdown_table(
        [_("Trials"), *map(_.code, ("pass", "partial", "fail", "error")), _("Pass rate"), _("Score")],
        [[*map(count, counts), percent(summary.pass_rate), score(summary.score)]],
    )


def _scores(overview: Overview, _: Words) -> Iterator[str]:
    yield f"## {_('Dimensions')}\n"
    yield from markdown_table(
        [_("Dimension"), _("Mean"), _("Based on"), _("Unscored")],
        (
            [_.code(name), score(mean.score), overview.denominator(mean, _), unscored(mean, _) or UNKNOWN]
            for name, mean in overview.summary.dimensions.items()
        ),
    )
    if len(overview.statistics.pass_k) > 1:
        yield f"## {_('Reliability')}\n"
        yield from markdown_table(
            ["k", _("At least one of k passes (pass@k)"), _("All k pass (pass^k)"), _("Tasks")],
            (
                [str(row.k), percent(row.pass_at_k), percent(row.pass_hat_k), count(row.tasks)]
                for row in overview.statistics.pass_k
            ),
        )


def _failures(overview: Overview, _: Words) -> Iterator[str]:
    if not overview.clusters:
        return
    yield f"## {_('Failures by cause')}\n"
    yield from markdown_table(
        [_("Trials"), _("Failure"), _("Cause"), _("Tasks")],
        (
            [count(cluster.trials), _.code(cluster.failure), cluster.cause, ", ".join(cluster.tasks[:200])]
            for cluster in overview.clusters[:MAX_ROWS]
        ),
    )
    yield from _left_out(len(overview.clusters), _)
    yield f"## {_('Trials that did not pass')}\n"
    query = TrialQuery(standing="not_passed", with_extra=False, order="failures_first", limit=MAX_ROWS)
    yield from markdown_table(
        [_("Task"), _("Repeat"), _("Verdict"), _("Score"), *map(_.code, DIMENSIONS), _("Why")],
        (_failure_row(trial, _) for trial in overview.run.trials(query)),
    )
    yield from _left_out(overview.summary.total - overview.summary.passed, _)


def _failure_row(trial: Trial, _: Words) -> list[str]:
    judged = any(check.judged and not check.passed for check in trial.dimensions.outcome.checks)
    why = _.code(trial.failure or "") + (f" ({_('judged')})" if judged else "")
    scores = [trial.score, *(trial.dimensions[name].score for name in DIMENSIONS)]
    return [
        trial.task,
        str(trial.repeat),
        _.code(standing(trial)),
        *(score(value if trial.counted else None) for value in scores),
        _("{name}: {value}", name=why, value=trial.detail),
    ]


def _tasks(overview: Overview, _: Words) -> Iterator[str]:
    if not overview.tallies:
        return
    yield f"## {_('Tasks')}\n"
    yield from markdown_table(
        [_("Task"), _("Title"), _("Passed"), _.code("error"), _("Score"), _("Mean time")],
        (
            [
                tally.task,
                info.title if (info := overview.run.task(tally.task)) else "",
                f"{tally.passed}/{tally.trials}",
                count(tally.errors),
                score(tally.score),
                duration(tally.seconds / tally.trials) if tally.trials else UNKNOWN,
            ]
            for tally in overview.worst_tasks(MAX_ROWS)
        ),
    )
    yield from _left_out(len(overview.tallies), _)


def _unexpected_files(overview: Overview, _: Words) -> Iterator[str]:
    if not (files := overview.unexpected_files):
        return
    yield f"## {_('Files changed outside expected_files')}\n"
    rows = ([task, path, count(trials)] for task, path, trials in files[:MAX_ROWS])
    yield from markdown_table([_("Task"), _("File"), _("Trials")], rows)
    if len(files) > MAX_ROWS or not overview.lists_every_unexpected_file:
        yield _("There are more. report.json has them all.") + "\n"


def _about(overview: Overview, _: Words) -> Iterator[str]:
    yield f"## {_('About this run')}\n"
    yield from (
        f"- {_('{name}: {value}', name=name, value=markdown_text(value))}"
        for name, value in overview.facts(_)
    )
