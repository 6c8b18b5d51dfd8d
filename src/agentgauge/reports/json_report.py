"""The JSON report. Trials are copied from the run file one at a time, as they are stored."""

import json
import re
from collections.abc import Iterable
from typing import TextIO

from agentgauge.reports.overview import Overview
from agentgauge.store.reader import TrialQuery

FORMAT = 1
_FOR_RESUMING = {"options", "gate", "baseline_for", "together", "gateway", "queued"}
# JSON may hold these as they are, but they could steer the terminal that it is printed to.
_CONTROLS = re.compile(r"[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def write_json(overview: Overview, out: TextIO) -> None:
    run = overview.run
    out.write(f'{{"format": {FORMAT}')
    out.write(f',\n "run": {_inert(run.manifest.model_dump_json(exclude=_FOR_RESUMING))}')
    out.write(f',\n "summary": {_inert(run.summary.model_dump_json())}')
    out.write(f',\n "statistics": {_inert(overview.statistics.model_dump_json())}')
    if verdict := overview.gate_result:
        out.write(f',\n "gate": {_inert(verdict.model_dump_json())}')
    out.write(f',\n "variables": {json.dumps(run.manifest.options.variables)}')
    _write_list(out, "by_check", (rate.model_dump_json() for rate in overview.by_check))
    _write_list(out, "by_tag", (tally.model_dump_json() for tally in overview.by_tag))
    _write_list(out, "clusters", (cluster.model_dump_json() for cluster in overview.clusters))
    if overview.injection:
        out.write(f',\n "injection": {_inert(overview.injection.model_dump_json())}')
    if explanation := overview.explanation:
        out.write(f',\n "explanation": {_inert(explanation.model_dump_json())}')
    _write_list(out, "trials", run.trials_json(TrialQuery(with_extra=False)))
    _write_list(out, "extra_trials", run.trials_json(TrialQuery(only="extra")))
    out.write("}\n")


def _write_list(out: TextIO, key: str, items: Iterable[str]) -> None:
    out.write(f',\n "{key}": [')
    for index, item in enumerate(items):
        out.write(f"{',' if index else ''}\n  {_inert(item)}")
    out.write("]")


def _inert(text: str) -> str:
    return text if text.isascii() else _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
