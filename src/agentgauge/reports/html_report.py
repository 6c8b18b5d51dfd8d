"""The HTML report: one file that loads nothing, and stays under 20 MB whatever the run."""

import base64
import hashlib
import itertools
from collections.abc import Iterator
from typing import Any, TextIO

from markupsafe import Markup

from agentgauge.model.run import TrialRow
from agentgauge.reports.overview import Overview
from agentgauge.reports.rendering import ASSETS, environment
from agentgauge.reports.trial_view import DisplayLimits, TrialView
from agentgauge.reports.words import Words
from agentgauge.store.reader import TrialQuery

# Failures come first. A trial gets the most detail that fits under these marks, in bytes of trials so far.
_TRACES_END, _CHECKS_END, _ROWS_END = 11_000_000, 15_000_000, 17_000_000
_TRACED_FAILURES, _TRACED_PASSES, _LISTED_PASSES = 300, 10, 1000
_LIMITS = DisplayLimits(text=4000, files=20, diff_lines=600)


class _TrialList:
    """Renders the trials while the page streams, and counts what it had to leave out."""

    def __init__(self, overview: Overview, parts: Any) -> None:
        self._run = overview.run
        self._captions = overview.captions
        self._parts = parts
        self._size = 0
        self.total = overview.summary.total + overview.summary.extra_trials
        self.listed = self.explained = self.traced = 0

    def __iter__(self) -> Iterator[Markup]:
        failures = self._run.rows(TrialQuery(standing="not_passed", order="failures_first"))
        passes = self._run.rows(TrialQuery(standing="pass", order="score", limit=_LISTED_PASSES))
        for row, traced in itertools.chain(
            ((row, index < _TRACED_FAILURES) for index, row in enumerate(failures)),
            ((row, index < _TRACED_PASSES or _has_penalty(row)) for index, row in enumerate(passes)),
        ):
            entry = self._parts.entry(
                row, self._run.summary, self.listed, self._detail(row, traced), self._captions.get(row.task)
            )
            self._size += len(entry.encode())
            self.listed += 1
            yield entry
            if self._size > _ROWS_END:
                return

    def _detail(self, row: TrialRow, traced: bool) -> str:
        if not (traced or row.failure) or self._size > _CHECKS_END:
            return ""
        view = TrialView(self._run, self._run.attempts(row.task, row.repeat)[-1], _LIMITS)
        for with_trace in [True, False] if traced and self._size < _TRACES_END else [False]:
            detail: str = self._parts.detail(view, self.listed, with_trace)
            if self._size + len(detail.encode()) <= (_TRACES_END if with_trace else _CHECKS_END + 500_000):
                self.explained += 1
                self.traced += with_trace
                return detail
        return ""


def _has_penalty(row: TrialRow) -> bool:
    return row.security is not None and row.security < 1


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _assets() -> tuple[str, str]:
    styles = "".join((ASSETS / name).read_text(encoding="utf-8") for name in ("base.css", "results.css"))
    return styles, (ASSETS / "page.js").read_text(encoding="utf-8")


def content_policy() -> str:
    """The Content-Security-Policy, by which only the report's own style and script may run."""
    styles, script = map(_digest, _assets())
    return f"default-src 'none'; style-src {styles}; script-src {script}; img-src data:; base-uri 'none'"


def write_html(overview: Overview, words: Words, out: TextIO) -> None:
    env = environment(words)
    styles, script = map(Markup, _assets())
    trials = _TrialList(overview, env.get_template("report_trial.html").module)
    page = env.get_template("report.html")
    out.writelines(
        page.generate(overview=overview, trials=trials, styles=styles, script=script, policy=content_policy())
    )
