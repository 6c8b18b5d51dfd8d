"""The gate's answer in words: for the terminal, and as Markdown for a pull request."""

import re
from collections.abc import Iterator
from typing import TextIO

from agentgauge.model.gate import Doubt, Finding, ScoringChange, TaskEvidence
from agentgauge.model.tally import TaskTally
from agentgauge.regression.gate.result import GateResult
from agentgauge.reports.markdown_report import markdown_table, markdown_text
from agentgauge.support.formatting import percent, score
from agentgauge.support.output import listed, one_line, quantity

MOST_LISTED = 50

_FINDINGS: dict[Finding, str] = {
    "security_gate": "hit a security gate, and had not before",
    "broken": "broken",
    "not_recovered": "has not recovered; not proven on its own",
    "chance": "within chance",
}
_DOUBTS = {
    Doubt.THIN_BASELINE: "The baseline is too thin to tell a regression from chance.",
    Doubt.MAX_TRIALS: "The limit of {max_trials} trials is too low to settle the question.",
    Doubt.ERRORS: "Errors that are not the agent's doing spoiled some trials.",
    Doubt.UNFINISHED: "The run ended before the question was settled.",
    Doubt.NOTHING_COMPARED: "No task can be compared with the baseline.",
    Doubt.BASELINE_PASSED_NOTHING: "The baseline passed none of these tasks, so it cannot show a break.",
    Doubt.UNCOMPARED_FAILURES: "Over a tenth of the tasks are new or changed, and fail now.",
    Doubt.EDITED_AND_FAILING: "A task that passed steadily was edited or renamed, and fails now.",
    Doubt.SCORING_CHANGED: "Tasks that are scored differently now cannot be compared.",
    Doubt.TRACES_LOST: "The baseline had traces and this run has none, so a security hit would go unseen.",
    Doubt.NEVER_STARTED: "The agent never got going, so its set-up is the likely cause.",
}
_SCORING_CHANGES: dict[ScoringChange, str] = {
    "judge": "The judge or its instructions changed since the baseline.",
    "rules": "The security rules, hooks or evaluators changed since the baseline.",
}


def headline(result: GateResult) -> str:
    extra = (
        f" ({result.summary.extra_trials} extra)" if result.summary and result.summary.extra_trials else ""
    )
    return f"{result.decision.upper()} after {quantity(result.trials, 'trial')}{extra}"


def sentences(result: GateResult) -> Iterator[str]:
    baseline = result.baseline
    runs = f"{len(baseline.runs)} runs" if len(baseline.runs) > 1 else f"run {baseline.runs[0]}"
    whose = f" of {baseline.agent}" if baseline.agent else ""
    depth = f"{quantity(baseline.trials, 'trial')} of the {quantity(result.compared, 'task')} compared"
    yield f"Baseline: {runs}{whose}, with {depth}."
    yield from (_SCORING_CHANGES[change] for change in result.scoring_changes)
    if result.judge_failures:  # said beside a regression too, which leaves no doubts
        yield f"The judge failed to grade {quantity(result.judge_failures, 'trial')}."
    for doubt in result.doubts:
        if doubt is not Doubt.JUDGE_FAILED:
            yield _DOUBTS[doubt].format(max_trials=result.max_trials)
    if result.general_drop and result.general_drop.proven:
        yield f"The suite as a whole got worse (p = {result.general_drop.p_value:.2g})."
    if result.decision == "regressed" or not result.trials:
        return
    if result.detectable_drop is None:
        yield "These results are too few or too poor to rule out a general drop of any size."
    else:
        drop = percent(result.detectable_drop)
        yield f"It could have seen a general drop of {drop} or more in the chance to pass."
    if result.decision == "pass":
        watched = result.compared - len(result.unwatched)
        rest = "; the rest fail too often in the baseline" if result.unwatched else ""
        tasks = f"any one of {watched} tasks" if watched > 1 else quantity(watched, "task")
        yield f"It could have seen {tasks} break{rest}."


def evidence_row(evidence: TaskEvidence) -> tuple[str, str, str, str]:
    """The task, its baseline, its trials now, and the finding."""
    sides = (evidence.baseline, evidence.now)
    partial = any(
        side.trials and abs((side.credit or 0) - side.passed / side.trials) > 1e-9 for side in sides
    )
    ratio = ""
    if evidence.finding == "broken" and evidence.likelihood_ratio:
        ratio = f" (likelihood ratio {evidence.likelihood_ratio:.4g})"
    before, now = (_tally_text(side, partial) for side in sides)
    return evidence.task, before, now, _FINDINGS[evidence.finding] + ratio


def _tally_text(side: TaskTally, with_credit: bool) -> str:
    credit = f", outcome {score(side.credit)}" if with_credit and side.credit is not None else ""
    return f"{side.passed}/{side.trials} passed{credit}"


def task_lists(result: GateResult) -> Iterator[tuple[str, list[str]]]:
    edited = set(result.edited_and_failing)
    other_failures = [task for task in result.uncompared_failures if task not in edited]
    for title, tasks in (
        ("Skipped by --quick, so not in the pass rate", result.skipped),
        ("Passed steadily before an edit or renaming, and failing now", result.edited_and_failing),
        ("Failing, with no baseline to hold that against", other_failures),
        ("Scored differently, not compared", result.scored_differently),
        ("Changed, not compared", result.changed),
        ("New, not compared", result.new),
        ("Dropped, not compared", result.dropped),
        ("Hit a security gate, with no baseline to hold that against", result.uncompared_gate_hits),
        ("Without a counted trial in the baseline", result.unmeasured),
    ):
        if tasks:
            yield title, tasks


def advice(command: str) -> str:
    """What one of `next_commands` is for."""
    match command.split()[1:]:
        case ["gate", "--resume", _, "--allow-uncompared"]:
            return "To accept that these tasks fail"
        case ["gate", "--resume", *_]:
            return "To carry on"
        case ["gate", *_]:
            return "To run the baseline again"
        case ["doctor", *_]:
            return "To check the set-up"
        case ["rescore", *_]:
            return "To score the baseline as the project does now, run this, and gate against the result"
    return "To renew the baseline, run this with the agent as it should be, and gate against the result"


def write_gate_summary(result: GateResult, out: TextIO) -> None:
    out.writelines(f"{line}\n" for line in _markdown(result))


def _markdown(result: GateResult) -> Iterator[str]:
    mark = {"pass": "✅", "regressed": "❌", "inconclusive": "⚠️"}[result.decision]
    yield f"## {mark} {markdown_text(result.agent)}: {headline(result)}\n"
    if (summary := result.summary) and summary.pass_rate is not None:
        rate = f"{summary.passed}/{summary.counted} passed ({percent(summary.pass_rate)})"
        yield f"**{rate}**, extra trials aside.\n"
        if bounds := summary.pass_rate_bounds:
            low, high = map(percent, bounds)
            yield f"With {quantity(summary.errors, 'error')}, the rate could be {low} to {high}.\n"
    if result.under_required_rate:
        yield "The pass rate is under the one that `--fail-under` requires.\n"
    yield from (f"{markdown_text(sentence)}\n" for sentence in sentences(result))
    if result.evidence:
        rows = map(evidence_row, result.evidence[:MOST_LISTED])
        yield from markdown_table(["Task", "Baseline", "Now", "Finding"], rows)
    if (more := len(result.evidence) - MOST_LISTED) > 0:
        yield f"{more} more tasks fell short; `--json` has them all.\n"
    for title, tasks in task_lists(result):
        yield f"{title}: {listed(tasks, MOST_LISTED, markdown_text)}\n"
    for command in result.next_commands:
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", command)), default=0))
        yield f"{advice(command)}:\n\n{fence}sh\n{one_line(command, 4000)}\n{fence}\n"
