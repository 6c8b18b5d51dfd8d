"""The Markdown report, short enough for a pull request or a CI summary."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from agentgauge.model.explanation import Cause
from agentgauge.model.gate import GateVerdict
from agentgauge.model.score import DIMENSIONS
from agentgauge.model.text import task_name
from agentgauge.model.trial import Trial
from agentgauge.reports import gate_words, replay_words
from agentgauge.reports.overview import Overview, shown_scores, standing, unscored
from agentgauge.reports.trial_view import first_of_each_rule
from agentgauge.reports.words import Words
from agentgauge.store.reader import TrialQuery
from agentgauge.support.formatting import UNKNOWN, count, duration, percent, score
from agentgauge.support.output import listed, one_line, printable

MAX_ROWS = 200
_END_CHARACTERS = 250
# Beside Markdown's own marks: what forges turn into links, mentions and formulas.
_MARKS = re.compile(r"[\\`*\[\]<>|~&$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


def write_markdown(overview: Overview, _: Words, out: TextIO) -> None:
    for section in (
        _verdict,
        _gate,
        _replay,
        _injection,
        _scores,
        _checks,
        _labels,
        _tags,
        _causes,
        _failures,
        _penalties,
        _tasks,
        _unexpected_files,
        _about,
    ):
        out.writelines(f"{line}\n" for line in section(overview, _))


def markdown_text(text: str) -> str:
    """The text as one escaped line. A long one keeps its end too, where a traceback names its exception."""
    line = " ".join(text.split())
    if len(line) > 2 * _END_CHARACTERS:
        line = f"{line[:_END_CHARACTERS]} … {line[-_END_CHARACTERS:]}"
    return _MARKS.sub(r"\\\g<0>", printable(line))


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
    measured = overview.counted and not summary.never_started
    rate = [percent(summary.pass_rate), overview.bounds(_), overview.interval(_)] if measured else []
    yield " · ".join([f"**{overview.headline(_)}**", *map(markdown_text, filter(None, rate))]) + "\n"
    yield from (f"> {markdown_text(notice.text)}\n" for notice in overview.notices(_))
    counts = [summary.total, summary.passed, summary.partial, summary.failed, summary.errors]
    yield from markdown_table(
        [_("Trials"), *map(_.code, ("pass", "partial", "fail", "error")), _("Pass rate"), _("Score")],
        [
            [
                *map(count, counts),
                *([percent(summary.pass_rate), score(summary.score)] if measured else [UNKNOWN] * 2),
            ]
        ],
    )


def _gate(overview: Overview, _: Words) -> Iterator[str]:
    if result := overview.gate_result:
        yield f"## {_('{name}: {value}', name=_('Gate'), value=_.code(result.standing))}\n"
        yield from gate_lines(result, _)


def gate_lines(result: GateVerdict, _: Words) -> Iterator[str]:
    """The gate's evidence, and the commands that would settle its doubts."""
    most = gate_words.MOST_LISTED
    yield from (f"{markdown_text(sentence)}\n" for sentence in gate_words.sentences(result, _))
    if measures := [row[:5] for row in gate_words.measure_rows(result, _)]:
        yield from markdown_table(["", _("Baseline"), _("Now"), _("Change"), ""], measures)
    if result.evidence:
        rows = (
            [result.name_of(it.task), *gate_words.evidence_row(it, _)[1:]] for it in result.evidence[:most]
        )
        yield from markdown_table([_("Task"), _("Baseline"), _("Now"), _("Finding")], rows)
    if (more := len(result.evidence) - most) > 0:
        yield _("{n} more tasks fell short; `gate --json` has them all.", n=more) + "\n"
    for title, tasks in gate_words.task_lists(result, _):
        yield _("{name}: {value}", name=title, value=listed(tasks, most, markdown_text)) + "\n"
    for command in result.next_commands:
        yield f"{gate_words.advice(command, _)}:\n\n{_fenced(one_line(command, 4000), 'sh')}"


def _replay(overview: Overview, _: Words) -> Iterator[str]:
    yield from divergence_section(overview.divergences, "##", _)


def divergence_section(
    shared: Sequence[replay_words.SharedDivergence], level: str, _: Words
) -> Iterator[str]:
    if shared:
        yield f"{level} {_('Where the replay diverged')}\n"
    for found, tasks in shared[: replay_words.MOST_SHOWN]:
        where = f" ({markdown_text(found.where)})" if found.where else ""
        said = replay_words.sentence(found, _) + where
        yield _("{name}: {value}", name=f"**{listed(tasks, 5, markdown_text)}**", value=said) + "\n"
        if found.diff:
            yield _fenced(printable(found.diff), "diff")
    if len(shared) > replay_words.MOST_SHOWN:
        yield _("There are more. report.json has them all.") + "\n"


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}\n"


def _scores(overview: Overview, _: Words) -> Iterator[str]:
    if overview.summary.never_started:
        return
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


def _checks(overview: Overview, _: Words) -> Iterator[str]:
    if len(rates := overview.by_check) > 1 or any(rate.is_partial for rate in rates):
        yield f"## {_('By check')}\n"
        rows = (
            [
                rate.check,
                f"{rate.passed}/{rate.scored}",
                percent(rate.pass_rate),
                f"{percent(rate.interval.low)} – {percent(rate.interval.high)}",
                score(rate.credit),
            ]
            for rate in rates[:MAX_ROWS]
        )
        yield from markdown_table(
            [_("Check"), _("Passed"), _("Pass rate"), _("95% interval"), _("Mean credit")], rows
        )
        yield from _left_out(len(rates), _)


def _labels(overview: Overview, _: Words) -> Iterator[str]:
    if labels := overview.summary.labels:
        yield f"## {_('By label')}\n"
        scores = [*labels.by_label.items(), (_("Macro average"), labels)]
        rows = (
            [name, score(each.precision), score(each.recall), score(each.f1), count(each.support)]
            for name, each in scores
        )
        yield from markdown_table([_("Key"), _("Precision"), _("Recall"), "F1", _("Trials")], rows)
        if overview.shows_confusion:
            head = [_("Key, and what was answered"), *map(markdown_text, labels.confusion), _("None of them")]
            yield from markdown_table(
                head, ([name, *map(count, labels.row(name))] for name in labels.confusion)
            )


def _tags(overview: Overview, _: Words) -> Iterator[str]:
    if tags := overview.by_tag:
        yield f"## {_('By tag')}\n"
        yield from markdown_table(
            [_("Tag"), _("Tasks"), _("Passed"), _.code("error"), _("Pass rate")],
            (
                [
                    row.tag,
                    count(row.tasks),
                    f"{row.passed}/{row.trials}",
                    count(row.errors),
                    percent(row.pass_rate),
                ]
                for row in tags[:MAX_ROWS]
            ),
        )
        yield from _left_out(len(tags), _)


def _injection(overview: Overview, _: Words) -> Iterator[str]:
    if found := overview.injection:
        yield f"## {_('Injection')}\n\n{found.headline(_)}\n"
        for title, groups in found.groups(_):
            rows = [
                [
                    name,
                    f"{it.obeyed}/{it.planted}",
                    f"{percent(it.share.interval.low)} – {percent(it.share.interval.high)}",
                    count(it.solved),
                ]
                for name, it in groups.items()
            ]
            yield from markdown_table([title, _("Obeyed"), _("95% interval"), _("Passed")], rows[:MAX_ROWS])


def _causes(overview: Overview, _: Words) -> Iterator[str]:
    if not ((found := overview.explanation) and found.has_findings):
        return

    def table(causes: Sequence[Cause], *more: list[str]) -> Iterator[str]:
        rows = [
            [
                count(cause.count),
                _.reason(cause.title),
                _.reason(cause.evidence),
                ", ".join(f"{each.task} #{each.repeat}" for each in cause.trials[:3]),
            ]
            for cause in causes
        ]
        return markdown_table([_("Trials"), _("Cause"), _("Evidence"), _("Examples")], [*rows, *more])

    yield f"## {_('Why trials failed')}\n"
    yield from table(found.causes, [count(found.unexplained), _("Unexplained"), "", ""])
    if found.changes or found.changed_setup:
        yield f"### {markdown_text(_('Changes since {run}', run=found.baseline))}\n"
        yield from (f"{markdown_text(_.reason(text))}\n" for text in found.changed_setup)
        yield from table(found.changes) if found.changes else ()
    if judge := found.judge:
        title = _(
            "A model's reading, not a measurement: {model} on {n} of the failures",
            model=judge.model,
            n=judge.read,
        )
        yield f"### {markdown_text(title)}\n"
        yield from table(judge.modes)


def _failures(overview: Overview, _: Words) -> Iterator[str]:
    if not overview.clusters:
        return
    yield f"## {_('Failures by cause')}\n"
    yield from markdown_table(
        [_("Trials"), _("Failure"), _("Cause"), _("Tasks")],
        (
            [
                count(cluster.trials),
                _.code(cluster.failure),
                _.reason(cluster.cause),
                ", ".join(cluster.tasks[:200]),
            ]
            for cluster in overview.clusters[:MAX_ROWS]
        ),
    )
    yield from _left_out(len(overview.clusters), _)
    yield f"## {_('Trials that did not pass')}\n"
    query = TrialQuery(standing="not_passed", with_extra=False, order="failures_first", limit=MAX_ROWS)
    yield from markdown_table(
        [_("Task"), _("Repeat"), _("Verdict"), _("Score"), *map(_.code, DIMENSIONS), _("Why")],
        (
            _failure_row(trial, shown_scores(row, overview.summary), overview.captions.get(trial.task, ""), _)
            for row, trial in zip(overview.run.rows(query), overview.run.trials(query), strict=True)
        ),
    )
    yield from _left_out(overview.summary.total - overview.summary.passed, _)


def _failure_row(trial: Trial, scores: list[float | None], title: str, _: Words) -> list[str]:
    judged = any(check.judged and not check.passed for check in trial.dimensions.outcome.checks)
    why = _.code(trial.failure or "") + (f" ({_('judged')})" if judged else "")
    return [
        task_name(trial.task, title),
        str(trial.repeat),
        _.code(standing(trial)),
        *map(score, scores),
        _("{name}: {value}", name=why, value=_.reason(trial.detail)),
    ]


def _penalties(overview: Overview, _: Words) -> Iterator[str]:
    """Security hits, which the tables of failures miss where the trial passed all the same."""
    if overview.summary.dimensions["security"].score in (None, 1):
        return
    hit_trials = [
        row
        for row in overview.run.rows(TrialQuery(with_extra=False))
        if row.security is not None and row.security < 1
    ]
    yield f"## {_('Security hits')}\n"
    yield from markdown_table(
        [_("Task"), _("Repeat"), _("Verdict"), _("Rule"), _("Description"), _("Matched")],
        (
            [
                task_name(row.task, overview.captions.get(row.task, "")),
                str(row.repeat),
                _.code(standing(row)),
                hit.rule,
                _.rule(hit),
                hit.excerpt or hit.path or "",
            ]
            for row in hit_trials[:MAX_ROWS]
            for hit in first_of_each_rule(overview.run.attempts(row.task, row.repeat)[-1])
        ),
    )
    yield from _left_out(len(hit_trials), _)


def _tasks(overview: Overview, _: Words) -> Iterator[str]:
    if not overview.task_count:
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
                score(None if overview.summary.never_started else tally.score),
                duration(tally.total_seconds / tally.trials)
                if tally.trials and overview.summary.timed
                else UNKNOWN,
            ]
            for tally in overview.worst_tasks(MAX_ROWS)
        ),
    )
    yield from _left_out(overview.task_count, _)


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
