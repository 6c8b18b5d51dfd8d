"""Reads a run file, whether or not it is still being written."""

import itertools
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from agentgauge.model.errors import UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.recording import Recording
from agentgauge.model.run import Cluster, Manifest, RunStatus, Summary, TaskInfo, TrialRow
from agentgauge.model.tally import CheckTally, TagTally, TaskTally
from agentgauge.model.trace import Step
from agentgauge.model.trial import Trial, TrialArtifacts
from agentgauge.store import totals
from agentgauge.store.checks import check_tallies
from agentgauge.store.liveness import is_live, refuse_if_elsewhere
from agentgauge.store.migration import migrate
from agentgauge.store.recordings import has_recordings, read_recording
from agentgauge.store.schema import (
    APPLICATION_ID,
    FORMAT,
    SCORED_AS_ZERO,
    START_UP,
    STEPS_PER_CHUNK,
    chunk_id,
)
from agentgauge.store.tallies import Measurement, TrialValues, measurements, tally, tally_tags, trial_values

Standing = Literal["pass", "partial", "fail", "error", "not_passed"]
Order = Literal[
    "task", "failures_first", "score", "outcome", "security", "process", "seconds", "cost", "finished"
]

_STANDING: dict[Standing, str] = {
    "pass": "verdict = 'pass'",
    "partial": "verdict = 'partial'",
    "fail": "verdict = 'fail' AND counted",
    "error": "NOT counted AND failure IS NOT 'unchecked'",
    "not_passed": "verdict != 'pass'",
}
_ORDER: dict[Order, str] = {
    "task": "position",
    "failures_first": "CASE verdict WHEN 'fail' THEN 0 WHEN 'partial' THEN 1 ELSE 2 END",
    "cost": "agent_cost_usd",
    "finished": "id",
}
_SEARCH = """(instr(lower(task || ' ' || cause), lower(?)) OR position IN
              (SELECT position FROM tasks WHERE instr(lower(json_extract(info, '$.title')), lower(?)))
              OR failure || ' ' || cause IN (SELECT value FROM json_each(?)))"""
_ROW_COLUMNS = {name: name for name in TrialRow.model_fields} | {
    "tokens": "agent_input_tokens + agent_output_tokens",
    "cost_usd": "agent_cost_usd",
    "scored_as_zero": SCORED_AS_ZERO,
}


@dataclass(frozen=True, slots=True)
class TrialQuery:
    """Which trials to list, and in what order. Only the last attempt of each is listed."""

    task: str | None = None
    standing: Standing | None = None
    failure: Failure | None = None
    cause: str | None = None
    search: str = ""  # in the task's id or title, or the cause
    found_causes: tuple[tuple[str, str], ...] = ()  # failures and causes that also match `search`
    with_extra: bool = True
    only: Literal["extra", "unexpected_files", "scored_as_zero"] | None = None
    order: Order = "task"
    descending: bool = False
    limit: int = -1
    offset: int = 0

    def where(self) -> tuple[str, list[str]]:
        bound = {
            "position = (SELECT position FROM tasks WHERE tasks.id = ?)": self.task,
            "failure = ?": self.failure and self.failure.value,
            "cause = ?": self.cause,
        }
        used = {clause: value for clause, value in bound.items() if value is not None}
        clauses = ["latest" if self.with_extra else "latest AND NOT extra", *used]
        if self.only:
            clauses.append(_ROW_COLUMNS[self.only])
        if self.standing:
            clauses.append(_STANDING[self.standing])
        values = list(used.values())
        if self.search:
            clauses.append(_SEARCH)
            values += [self.search, self.search, json.dumps(list(map(" ".join, self.found_causes)))]
        return "WHERE " + " AND ".join(clauses), values

    def page(self) -> str:
        order = _ORDER.get(self.order, self.order) + (" DESC" if self.descending else "")
        ties = "repeat" if self.order == "task" else "position, repeat"
        return f"ORDER BY {order}, {ties} LIMIT {self.limit:d} OFFSET {self.offset:d}"


_ALL = TrialQuery()
_SORTED_IN_MEMORY_BYTES = 32 << 20


def _connect(path: Path) -> sqlite3.Connection:
    # Opened for writing, where allowed, only so that the last reader can remove the log of a killed run.
    mode = "mode=rw"
    if not os.access(path.parent, os.W_OK) and not os.path.exists(f"{path}-wal"):
        mode = "immutable=1"  # SQLite would try to create a log beside a file that was left in WAL mode
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?{mode}", uri=True, timeout=30, check_same_thread=False
    )


class RunFile:
    """A consistent snapshot of a stored run, taken when it is opened. Close it promptly."""

    def __init__(self, path: Path) -> None:
        self.path = path
        refuse_if_elsewhere(path)
        live = is_live(path)
        try:
            self._db = _connect(path)
        except sqlite3.Error as error:
            raise UsageError(f"{path}: cannot be opened: {error}") from None
        try:
            self.manifest, self._stored_summary = self._read_header()
        except BaseException:
            self.close()
            raise
        if self.manifest.status is RunStatus.RUNNING and not live and not is_live(path):
            self.manifest.status = RunStatus.INTERRUPTED

    def _read_header(self) -> tuple[Manifest, str | None]:
        try:
            # A large run is sorted on disk, so that memory does not grow with it.
            sorting = "FILE" if self.path.stat().st_size > _SORTED_IN_MEMORY_BYTES else "MEMORY"
            self._db.executescript(f"PRAGMA trusted_schema = OFF; PRAGMA temp_store = {sorting}; BEGIN;")
            if self._db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise UsageError(f"{self.path}: not an agentgauge run file")
            if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise UsageError(
                    f"{self.path}: has format {version}, and this version reads up to {FORMAT}; "
                    "upgrade agentgauge to read it"
                )
            migrate(self._db, "temp")
            self._db.execute("PRAGMA query_only = ON")
            manifest, summary = self._db.execute("SELECT manifest, summary FROM run").fetchone()
            return Manifest.model_validate_json(manifest), summary
        except (sqlite3.Error, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"{self.path}: not a whole agentgauge run file: {error}") from None

    def close(self) -> None:
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @cached_property
    def summary(self) -> Summary:
        stored = self._stored_summary
        return Summary.model_validate_json(stored) if stored else totals.summarise(self._db)

    @cached_property
    def tasks(self) -> dict[str, TaskInfo]:
        return {task.id: task for task in self.each_task()}

    def each_task(self) -> Iterator[TaskInfo]:
        rows = self._db.execute("SELECT info FROM tasks ORDER BY position")
        return (TaskInfo.model_validate_json(info) for (info,) in rows)

    def agent_parts(self) -> list[dict[str, str]]:
        """The digests that make up the agent's version, once for each time that they were recorded."""
        rows = self._db.execute("SELECT parts FROM agent_parts ORDER BY rowid")
        return [json.loads(zlib.decompress(parts)) for (parts,) in rows]

    def task(self, task: str) -> TaskInfo | None:
        row = self._db.execute("SELECT info FROM tasks WHERE id = ?", (task,)).fetchone()
        return TaskInfo.model_validate_json(row[0]) if row else None

    def tallies(self, *, with_extra: bool = False, task: str | None = None) -> list[TaskTally]:
        """One for each task that has a trial."""
        return list(tally(self._db, with_extra=with_extra, task=task))

    def each_tally(self) -> Iterator[TaskTally]:
        return tally(self._db, with_extra=False)

    def tag_tallies(self) -> list[TagTally]:
        return tally_tags(self._db)

    def check_tallies(self) -> Iterator[CheckTally]:
        return check_tallies(self._db)

    def trial_values(self) -> dict[str, list[TrialValues]]:
        return trial_values(self._db)

    def measurements(self) -> Iterator[Measurement]:
        return measurements(self._db)

    def clusters(self, limit: int = -1) -> list[Cluster]:
        """The largest first."""
        return totals.cluster(self._db, limit)

    def count(self, query: TrialQuery = _ALL) -> int:
        where, values = query.where()
        return int(self._db.execute(f"SELECT count(*) FROM attempts {where}", values).fetchone()[0])

    def _select(self, columns: str, query: TrialQuery) -> sqlite3.Cursor:
        where, values = query.where()
        return self._db.execute(f"SELECT {columns} FROM attempts {where} {query.page()}", values)

    def rows(self, query: TrialQuery = _ALL) -> Iterator[TrialRow]:
        causes: dict[str, str] = {}
        for attempt_id, *columns in self._select(", ".join(["id", *_ROW_COLUMNS.values()]), query):
            row = TrialRow(**dict(zip(_ROW_COLUMNS, columns, strict=True)))
            if row.cause not in causes:
                causes[row.cause] = totals.stored_cause(self._db, attempt_id, row.failure, row.cause)
            row.cause = causes[row.cause]
            yield row

    def trial_keys(self) -> list[tuple[str, int, float]]:
        """Task, repeat and start time of each counted trial. Much faster than `rows`."""
        return self._db.execute(
            "SELECT task, repeat, started_at FROM attempts WHERE latest AND counted"
        ).fetchall()

    def seconds(self) -> Iterator[float]:
        """The agent's time in each trial."""
        return (seconds for (seconds,) in self._select("seconds", TrialQuery(with_extra=False)))

    def trials_json(self, query: TrialQuery = _ALL) -> Iterator[str]:
        """Each `Trial` as the JSON that is stored."""
        for (attempt_id,) in self._select("id", query):
            yield self._db.execute("SELECT trial FROM details WHERE id = ?", (attempt_id,)).fetchone()[0]

    def trials(self, query: TrialQuery = _ALL) -> Iterator[Trial]:
        return map(Trial.model_validate_json, self.trials_json(query))

    def attempts(self, task: str, repeat: int) -> list[Trial]:
        """Every attempt of one trial; the last is the one that counts."""
        rows = self._db.execute(
            """SELECT trial FROM attempts JOIN details USING (id)
               WHERE position = (SELECT position FROM tasks WHERE id = ?) AND repeat = ? ORDER BY attempt""",
            (task, repeat),
        )
        return [Trial.model_validate_json(trial) for (trial,) in rows]

    def neighbours(self, trial: Trial) -> list[tuple[str, int] | None]:
        """Task and repeat of the nearest trials that did not pass, before and after this one."""
        return [
            self._db.execute(
                f"""SELECT task, repeat FROM attempts WHERE latest AND verdict != 'pass'
                    AND (position, repeat) {side} ((SELECT position FROM tasks WHERE id = ?), ?)
                    ORDER BY position {order}, repeat {order} LIMIT 1""",
                (trial.task, trial.repeat),
            ).fetchone()
            for side, order in (("<", "DESC"), (">", "ASC"))
        ]

    def _attempt_id(self, trial: Trial | TrialRow) -> int:
        row = self._db.execute(
            """SELECT id FROM attempts
               WHERE position = (SELECT position FROM tasks WHERE id = ?) AND repeat = ? AND attempt = ?""",
            (trial.task, trial.repeat, trial.attempt),
        ).fetchone()
        return int(row[0])

    def steps(self, trial: Trial | TrialRow, start: int = 0, count: int | None = None) -> Iterator[Step]:
        """The trace, after skipping `start` steps."""
        attempt_id = self._attempt_id(trial)
        chunk, skip = divmod(min(start, trial.step_count), STEPS_PER_CHUNK)
        chunks = self._db.execute(
            "SELECT steps FROM steps WHERE id >= ? AND id < ? ORDER BY id",
            (chunk_id(attempt_id, chunk), chunk_id(attempt_id + 1, 0)),
        )
        lines = (line for (steps,) in chunks for line in steps.split("\n"))
        return map(
            Step.model_validate_json, itertools.islice(lines, skip, None if count is None else skip + count)
        )

    def remains(self, trial: Trial | TrialRow) -> TrialArtifacts:
        row = self._db.execute(
            "SELECT remains FROM details WHERE id = ?", (self._attempt_id(trial),)
        ).fetchone()
        return TrialArtifacts.model_validate_json(row[0])

    def recording(self, trial: Trial | TrialRow) -> Recording | None:
        """The trial's model requests and replies, if they passed through agentgauge."""
        return self._recording(self._attempt_id(trial), trial.task)

    def whole_recording(self, task: str, repeat: int) -> Recording | None:
        """None after an error, which may have cut it short. The judge's fault leaves it whole."""
        row = self._db.execute(
            """SELECT id FROM attempts JOIN details USING (id)
               WHERE position = (SELECT position FROM tasks WHERE id = ?) AND repeat = ? AND latest
                   AND (counted OR json_extract(trial, '$.judge_fault') NOT NULL)""",
            (task, repeat),
        ).fetchone()
        return row and (self._recording(row[0], task) or Recording())

    def _recording(self, attempt_id: int, name: str) -> Recording | None:
        try:
            return read_recording(self._db, attempt_id)
        except ValueError as error:
            raise UsageError(f"{self.path}: the recording of {name} is damaged: {error}") from None

    def recorded_bytes(self, task: str) -> int:
        """The compressed size of all the task's recordings, less the parts that they share."""
        query = """SELECT total(length(packed)) FROM attempts JOIN recordings USING (id)
                   WHERE position = (SELECT position FROM tasks WHERE id = ?)"""
        return int(self._db.execute(query, (task,)).fetchone()[0])

    @cached_property
    def start_up(self) -> Recording | None:
        """The model requests that the agent's server made as it first started."""
        return self._recording(START_UP, "the server's start")

    @property
    def has_recordings(self) -> bool:
        return has_recordings(self._db)

    def divergences(self) -> Iterator[Trial]:
        """The trials that diverged from their recording, failures first."""
        query = """SELECT trial FROM replays JOIN attempts USING (id) JOIN details USING (id)
                   WHERE latest AND divergence != 'no_recording'
                   ORDER BY verdict = 'pass', repeat, position"""
        yield from (Trial.model_validate_json(trial) for (trial,) in self._db.execute(query))

    def content(self, digest: str) -> bytes | None:
        """A changed file's bytes by `Entry.digest`, or None where it was too large to keep."""
        row = self._db.execute("SELECT content FROM contents WHERE digest = ?", (digest,)).fetchone()
        return row[0] if row else None
