"""The gate's headline, and its summary as Markdown for a pull request."""

from collections.abc import Iterator
from typing import TextIO

from agentgauge.regression.gate.result import GateResult
from agentgauge.reports import replay_words
from agentgauge.reports.markdown_report import divergence_section, gate_lines, markdown_text
from agentgauge.reports.notices import scoring_warnings
from agentgauge.reports.words import ENGLISH
from agentgauge.runner.results import RunResult
from agentgauge.support.formatting import percent
from agentgauge.support.output import quantity


def headline(result: GateResult) -> str:
    extra = (
        f" ({result.summary.extra_trials} extra)" if result.summary and result.summary.extra_trials else ""
    )
    retried = f", {result.summary.retried} retried" if result.summary and result.summary.retried else ""
    return f"{result.decision.upper()} after {quantity(result.trials, 'trial')}{extra}{retried}"


def write_gate_summary(result: GateResult, run: RunResult | None, out: TextIO) -> None:
    out.writelines(f"{line}\n" for line in _markdown(result, run))
    if run and run.summary.replay:
        with run.open() as stored:
            diverged = divergence_section(replay_words.divergences(stored), "###", ENGLISH)
        totals = " ".join(replay_words.totals(run.manifest, run.summary, ENGLISH))
        out.writelines(f"{line}\n" for line in (f"{markdown_text(totals)}\n", *diverged))


def _markdown(result: GateResult, run: RunResult | None) -> Iterator[str]:
    mark = {"pass": "✅", "regressed": "❌", "under_rate": "❌", "inconclusive": "⚠️"}[result.standing]
    yield f"## {mark} {markdown_text(result.agent)}: {headline(result)}\n"
    if (summary := result.summary) and summary.pass_rate is not None:
        rate = f"{summary.passed}/{summary.counted} passed ({percent(summary.pass_rate)})"
        yield f"**{rate}**, extra trials aside.\n"
        if bounds := summary.pass_rate_bounds:
            low, high = map(percent, bounds)
            counts = {"unclear answer": summary.unclear, "error": summary.errors}
            unknown = " and ".join(quantity(n, name) for name, n in counts.items() if n)
            yield f"With {unknown}, the rate could be {low} to {high}.\n"
    if result.under_required_rate:
        yield "The pass rate is under the one that `--fail-under` requires.\n"
    if run:
        yield from (
            f"{markdown_text(text)}\n" for text in scoring_warnings(run.manifest, run.summary, ENGLISH)
        )
    yield from gate_lines(result, ENGLISH)
