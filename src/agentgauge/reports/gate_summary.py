"""The gate's answer in words: for the terminal, and as Markdown for a pull request."""

import re
from collections.abc import Iterator
from typing import TextIO

from agentgauge.regression.gate.procedure import Doubt
from agentgauge.regression.gate.result import Finding, GateResult, Showing, TaskEvidence
from agentgauge.reports.markdown_report import markdown_table, markdown_text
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
    for doubt in result.doubts:
        yield _DOUBTS[doubt].format(max_trials=result.max_trials)
    if result.general_drop and result.general_drop.proven:
        yield f"The suite as a whole got worse (p = {result.general_drop.p_value:.2g})."
    if result.decision == "regressed" or not result.trials:
        return
    if result.detectable_drop is None:
        yield "These results are too few or too poor to rule out a general drop of any size."
    else:
        drop = f"{result.detectable_drop:.0%}"
        yield f"It could have seen a general drop of {drop} or more in the chance to pass."
    if result.decision == "pass":
        watched = result.compared - len(result.unwatched)
        rest = "; the rest fail too often in the baseline" if result.unwatched else ""
        yield f"It could have seen {'any one of ' * (watched != 1)}{quantity(watched, 'task')} break{rest}."


def evidence_row(evidence: TaskEvidence) -> tuple[str, str, str, str]:
    """The task, its baseline, its trials now, and the finding."""
    sides = (evidence.baseline, evidence.now)
    partial = any(
        side.trials and abs((side.credit or 0) - side.passed / side.trials) > 1e-9 for side in sides
    )
    ratio = ""
    if evidence.finding == "broken" and evidence.likelihood_ratio:
        ratio = f" (likelihood ratio {evidence.likelihood_ratio:.4g})"
    before, now = (_showing(side, partial) for side in sides)
    return evidence.task, before, now, _FINDINGS[evidence.finding] + ratio


def _showing(side: Showing, with_credit: bool) -> str:
    credit = f", outcome {side.credit:.2f}" if with_credit and side.credit is not None else ""
    return f"{side.passed}/{side.trials} passed{credit}"


def task_lists(result: GateResult) -> Iterator[tuple[str, list[str]]]:
    for title, tasks in (
        ("Skipped by --quick, so not in the pass rate", result.skipped),
        ("Changed, not compared", result.changed),
        ("New, not compared", result.new),
        ("Dropped, not compared", result.dropped),
        ("Hit a security gate, with no baseline to hold that against", result.uncompared_gate_hits),
        ("Without a counted trial in the baseline", result.unmeasured),
    ):
        if tasks:
            yield title, tasks


def advice(command: str) -> str:
    if "--resume" in command.split()[:3]:
        return "To carry on"
    if command.startswith("agentgauge gate"):
        return "To deepen the baseline"
    return "To deepen the baseline, run this with the agent as it was then, and gate against the result"


def write_gate_summary(result: GateResult, out: TextIO) -> None:
    out.writelines(f"{line}\n" for line in _markdown(result))


def _markdown(result: GateResult) -> Iterator[str]:
    mark = {"pass": "✅", "regressed": "❌", "inconclusive": "⚠️"}[result.decision]
    yield f"## {mark} {markdown_text(result.agent)}: {headline(result)}\n"
    if (summary := result.summary) and summary.pass_rate is not None:
        counted = summary.counted
        yield f"**{summary.passed}/{counted} passed ({summary.pass_rate:.1%})**, extra trials aside.\n"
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
