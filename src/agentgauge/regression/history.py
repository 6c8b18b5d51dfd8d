"""History files: one JSON line a run, in the shape that `cc eval` writes, with per-task counts added."""

import codecs
import fcntl
import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from agentgauge.model.errors import InvalidFileError, Problem, UsageError
from agentgauge.model.hiding import unexpectedly_hidden
from agentgauge.model.options import RunOptions
from agentgauge.model.run import Manifest, RunStatus, Summary, TaskInfo
from agentgauge.model.tally import TaskTally
from agentgauge.regression.checks import check_credits
from agentgauge.regression.history_line import HistoryLine, MeasuredLine, TaskMeasures, why_invalid
from agentgauge.regression.observation import columns, observations
from agentgauge.store.reader import RunFile
from agentgauge.support.documents import invalid
from agentgauge.support.output import append_lines

MAX_LINE_BYTES = 64 << 20
_MAX_PROBLEMS_SHOWN = 20

AGENT_OPTIONS = ("model", "provider", "timeout")
VARIABLE = "var "  # what the key of a `--var` starts with, among a line's choices


def append_history(path: Path, run: RunFile) -> None:
    """Add the run's line. Other processes may be doing the same."""
    line = json.dumps(_line_of(run), separators=(",", ":"))
    try:
        append_lines(path, [line])
    except OSError as error:
        raise UsageError(f"{path}: cannot append to the history: {error.strerror}") from None


def agent_choices(options: RunOptions) -> dict[str, str]:
    """The options of `run` that configure the agent: model, provider, timeout and variables."""
    choices = {name: str(value) for name, value in options.given.items() if name in AGENT_OPTIONS}
    return choices | {VARIABLE + name: value for name, value in options.variables.items()}


def sibling_choices(manifest: Manifest) -> list[dict[str, str]]:
    """The `agent_choices` of the agent's other runs in the same matrix."""
    others = (run for run in manifest.together if run.agent == manifest.agent and run.id != manifest.id)
    return [agent_choices(run.options) for run in others]


def is_whole_suite(manifest: Manifest) -> bool:
    """Whether the run was to try every task of its suite."""
    return not (manifest.options.tasks or manifest.options.tags or (manifest.gate and manifest.gate.skipped))


def has_traces(summary: Summary) -> bool:
    return summary.counted > summary.caveats.without_trace


def _status(manifest: Manifest, summary: Summary) -> str:
    if manifest.status is not RunStatus.FINISHED:
        return manifest.status.value
    if summary.never_started:
        return "never_started"
    return "spoiled" if summary.errors else "finished"


def _line_of(run: RunFile) -> dict[str, Any]:
    manifest, summary = run.manifest, run.summary
    tallies = {tally.task: tally for tally in run.tallies()}
    skipped = set(manifest.gate.skipped if manifest.gate else ()) - tallies.keys()
    status, hidden = _status(manifest, summary), manifest.hidden_files
    ran_at = datetime.fromtimestamp(manifest.ended_at or time.time(), UTC)
    return {
        "ranAt": ran_at.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "label": manifest.label,
        "passed": summary.passed,
        "total": summary.counted,
        "passRate": summary.pass_rate or 0,
        "results": [
            _result(tallies.get(task) or TaskTally(task=task), info, manifest.repeat)
            for task, info in run.tasks.items()
            if task not in skipped
        ],
        "dryRun": manifest.options.dry_run,
        "runId": manifest.id,
        "agent": manifest.agent,
        "agentDigest": manifest.agent_digest,
        "agentVersion": manifest.agent_version,
        "environmentDigest": manifest.environment_digest,
        "model": manifest.model,
        "suite": manifest.suite,
        "wholeSuite": is_whole_suite(manifest),
        "choices": agent_choices(manifest.options),
        **({"injection": manifest.injection} if manifest.injection else {}),
        "siblings": sibling_choices(manifest),
        "scoring": manifest.scoring.model_dump(),
        "judged": summary.caveats.judged > 0,
        "traced": has_traces(summary),
        "hiddenFiles": None if hidden is None else list(unexpectedly_hidden(hidden)),
        "replayed": not summary.timed,
        "status": status,
        "spoiled": status != "finished",
        "errors": summary.errors,
        "skipped": sorted(skipped),
        "gate": manifest.gate and (manifest.gate.decision or "inconclusive"),
        "measures": {task: columns(trials) for task, trials in observations(run).items()},
        "checks": check_credits(run) if len(summary.checks) > 1 else {},
    }


def _result(tally: TaskTally, task: TaskInfo, repeat: int) -> dict[str, Any]:
    details = {
        "formerDigests": task.former_digests,
        "errors": tally.errors,
        "gated": tally.gated,
        "outcomes": tally.credits if tally.partial else None,
        # The trials that are missing could have turned the majority either way.
        "unsettled": 2 * tally.passed <= repeat and 2 * (tally.trials - tally.passed) < repeat,
    }
    return {
        "id": tally.task,
        "pass": 2 * tally.passed > tally.trials,
        "passed": tally.passed,
        "trials": tally.trials,
        "digest": task.digest,
        **{key: value for key, value in details.items() if value},
    }


class HistoryEntry(NamedTuple):
    """The index entry of a line: enough to sort and select lines, and to read one again."""

    order: tuple[int, float | str]
    number: int
    offset: int
    pass_rate: float
    agent: str | None
    suite: str | None
    whole_suite: bool | None
    status: str | None
    spoiled: bool
    measured: bool
    """It has a counted trial, and the agent started."""
    gate: str | None
    injection: str | None


@dataclass(frozen=True)
class History:
    path: Path
    entries: list[HistoryEntry]
    """Oldest first. Dry runs are left out, and a resumed run has only its last line."""
    corrupt: list[Problem]

    def lines(self, entries: Iterable[HistoryEntry]) -> Iterator[HistoryLine]:
        return map(HistoryLine.model_validate_json, self._texts(entries))

    def measures(self, entry: HistoryEntry) -> dict[str, TaskMeasures]:
        """By task. They are most of a line, and only a baseline needs them."""
        (text,) = self._texts([entry])
        try:
            return MeasuredLine.model_validate_json(text).measures
        except ValidationError as error:
            raise invalid(self.path, entry.number, why_invalid(error)) from None

    def _texts(self, entries: Iterable[HistoryEntry]) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for entry in entries:
                file.seek(entry.offset)
                yield file.readline().removeprefix(codecs.BOM_UTF8).strip()

    def line(self, entry: HistoryEntry) -> HistoryLine:
        (line,) = self.lines([entry])
        return line

    @property
    def warnings(self) -> list[str]:
        shown = [f"{problem}; the line is left out" for problem in self.corrupt[:_MAX_PROBLEMS_SHOWN]]
        if more := len(self.corrupt) - len(shown):
            shown.append(f"{self.path}: {more} more corrupt lines are left out")
        return shown


def read_history(path: Path) -> History:
    entries: dict[str | int, HistoryEntry] = {}
    corrupt: list[Problem] = []
    readable = False
    for number, offset, text in _numbered_lines(path):
        try:
            line = HistoryLine.model_validate_json(text)
        except ValidationError as error:
            corrupt.append(Problem(path, number, why_invalid(error)))
            continue
        readable = True
        if not line.dry_run:
            entries[line.run_id or number] = HistoryEntry(
                order=_order(line.ran_at),
                number=number,
                offset=offset,
                pass_rate=line.rate,
                agent=line.agent,
                suite=line.suite,
                whole_suite=line.whole_suite,
                status=line.status,
                injection=line.injection,
                spoiled=line.spoiled,
                measured=line.status != "never_started" and line.total != 0,
                gate=line.gate,
            )
    if corrupt and not readable:
        advice = Problem(path, None, "no line is a run; a history holds one JSON object a line, in UTF-8")
        raise InvalidFileError([corrupt[0], advice])
    return History(path, sorted(entries.values()), corrupt)


def _numbered_lines(path: Path) -> Iterator[tuple[int, int, bytes]]:
    try:
        with path.open("rb") as file:
            # Wait for appends, or a half-written line would look corrupt.
            fcntl.flock(file, fcntl.LOCK_SH)
            offset = 0
            for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                if len(raw) > MAX_LINE_BYTES:
                    raise invalid(path, number, f"the line is over the limit of {MAX_LINE_BYTES >> 20} MB")
                if text := raw.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, offset, text
                offset += len(raw)
    except OSError as error:
        raise invalid(path, None, f"the history cannot be read: {error.strerror}") from None


def _order(ran_at: str | float | None) -> tuple[int, float | str]:
    """Lines without a time come first. A number is milliseconds since the Unix epoch."""
    if ran_at is None:
        return 0, 0
    if not isinstance(ran_at, str):
        return 2, ran_at / 1000
    try:
        moment = datetime.fromisoformat(ran_at)
    except ValueError:
        return 1, ran_at
    return 2, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
