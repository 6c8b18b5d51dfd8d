"""Writes a run file, one transaction a trial."""

import contextlib
import json
import operator
import os
import secrets
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from agentgauge.model.errors import AgentgaugeError
from agentgauge.model.reason import Reason, to_stored
from agentgauge.model.run import Manifest, TaskInfo
from agentgauge.model.score import DIMENSIONS
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import CancelledTrial, Trial, TrialRecord
from agentgauge.store.checks import store_check_tallies
from agentgauge.store.liveness import WriterLock, killed_runs
from agentgauge.store.migration import migrate
from agentgauge.store.recordings import write_recording
from agentgauge.store.schema import SCHEMA, START_UP, STEPS_PER_CHUNK, USAGE_FIELDS, chunk_id
from agentgauge.store.totals import summarise
from agentgauge.support.temporary import DRAFTS, TemporaryFolder

_usage_values = operator.attrgetter(*USAGE_FIELDS)


class StoreError(AgentgaugeError):
    """The run file cannot be written. What it already holds is safe."""


def new_run_id() -> str:
    """Ids sort by their time, which is UTC."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + secrets.token_hex(2)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise StoreError(
            Reason("cannot write {path}: {error}", path=path, error=getattr(error, "strerror", None) or error)
        ) from None


class RunWriter:
    """Opens an existing run file for more trials. Calls may come from any thread, one at a time."""

    commit_every_sec = 0.0  # above 0 only for trials that cost nothing to do again
    _next_commit = 0.0

    def __init__(self, path: Path, *, upgrade: bool = True) -> None:
        self.path = path
        with _writing(path), contextlib.ExitStack() as on_error:
            self._lock = WriterLock(path)
            on_error.callback(self._lock.release)
            self._db = sqlite3.connect(path, timeout=30, check_same_thread=False)
            on_error.callback(self._db.close)
            # In WAL mode a commit survives a kill without an fsync, and readers never block it.
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000;"
            )
            if upgrade:
                with self._db:
                    self._db.execute("BEGIN")
                    migrate(self._db, "main")
            on_error.pop_all()

    @classmethod
    def create(cls, path: Path, manifest: Manifest, tasks: Iterable[TaskInfo]) -> Self:
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Renamed into place, so that a kill cannot leave half a run file.
            with TemporaryFolder(DRAFTS, path.parent) as drafts:
                with contextlib.closing(sqlite3.connect(draft := drafts.path / "draft")) as db:
                    db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {SCHEMA}")
                    db.execute("INSERT INTO run VALUES (?, NULL)", (manifest.model_dump_json(),))
                    rows = ((task.id, task.model_dump_json()) for task in tasks)
                    db.executemany("INSERT INTO tasks (id, info) VALUES (?, ?)", rows)
                    db.commit()
                os.replace(draft, path)
        # Remove the locks and WAL files that killed runs left behind.
        for killed in killed_runs(path.parent):
            with contextlib.suppress(AgentgaugeError, sqlite3.Error):
                cls(killed, upgrade=False).close()
        return cls(path)

    @property
    def stop_requested(self) -> bool:
        return self._lock.stop_requested

    def update(self, manifest: Manifest) -> None:
        """Store the manifest. A finished run also stores its summary, which makes listing runs fast."""
        with _writing(self.path), self._db:
            store_check_tallies(self._db, has_ended=manifest.ended_at is not None)
            summary = summarise(self._db).model_dump_json() if manifest.ended_at else None
            self._db.execute(
                "UPDATE run SET manifest = ?, summary = ?", (manifest.model_dump_json(), summary)
            )

    def add_agent_parts(self, parts: Mapping[str, str], *, first: bool = False) -> None:
        """Keep the digests behind the agent's version, by which `--resume` names what has changed.

        The `first` of a run or resume replace earlier ones with no counted trial.
        """
        packed = zlib.compress(json.dumps(parts).encode(), 1)
        with _writing(self.path), self._db:
            if first:
                self._db.execute(
                    "DELETE FROM agent_parts WHERE NOT EXISTS (SELECT 1 FROM attempts WHERE counted)"
                )
            self._db.execute(
                "INSERT INTO agent_parts SELECT ? EXCEPT SELECT parts FROM agent_parts", (packed,)
            )

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            yield
            if (now := time.monotonic()) >= self._next_commit:
                self._db.commit()
                self._next_commit = now + self.commit_every_sec
        except BaseException:
            self._db.rollback()
            raise

    def add(self, record: TrialRecord, task: Task | BrokenTask | None = None) -> None:
        """`task` is stored too if the run does not have it yet, as when its tasks are read one at a time."""
        trial, db = record.trial, self._db
        with _writing(self.path), self._transaction():
            found = db.execute("SELECT position FROM tasks WHERE id = ?", (trial.task,)).fetchone()
            if task and not found:
                info = task.info.model_dump_json()
                found = [db.execute("INSERT INTO tasks (id, info) VALUES (?, ?)", (task.id, info)).lastrowid]
            (position,) = found
            if trial.attempt > 1:
                db.execute(
                    "UPDATE attempts SET latest = 0 WHERE position = ? AND repeat = ?",
                    (position, trial.repeat),
                )
            row = (position, *_columns(trial))
            attempt_id = (
                db.execute(f"INSERT INTO attempts VALUES (NULL{', ?' * len(row)})", row).lastrowid or 0
            )
            db.execute(
                "INSERT INTO details VALUES (?, ?, ?)",
                (attempt_id, trial.model_dump_json(), record.remains.model_dump_json(exclude_defaults=True)),
            )
            for chunk, start in enumerate(range(0, len(record.steps), STEPS_PER_CHUNK)):
                steps = record.steps[start : start + STEPS_PER_CHUNK]
                lines = "\n".join(step.model_dump_json(exclude_defaults=True) for step in steps)
                db.execute("INSERT INTO steps VALUES (?, ?)", (chunk_id(attempt_id, chunk), lines))
            db.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?)", record.contents.items())
            if trial.usage.user.tokens:
                spent = _usage_values(trial.usage.user)
                db.execute(f"INSERT INTO user_usage VALUES ({', '.join('?' * len(spent))})", spent)
            if record.recording:
                write_recording(db, attempt_id, record.recording)
            recorded = "SELECT 1 FROM recordings WHERE id = ?"
            if record.start_up and not db.execute(recorded, (START_UP,)).fetchone():
                write_recording(db, START_UP, record.start_up)
            if (server := trial.server) and server.start_seconds is not None:
                db.execute("INSERT INTO servers VALUES (?)", (server.model_dump_json(),))
            notes = [(attempt_id, json.dumps(to_stored(note))) for note in trial.notes]
            db.executemany("INSERT INTO notes VALUES (?, ?)", notes)
            if replay := trial.replay:
                if any(counts := (replay.replayed_http, replay.live_http)):
                    db.execute("INSERT INTO http_replays VALUES (?, ?)", counts)
                counts = replay.replayed_requests, replay.live_requests
                reason = replay.divergence and replay.divergence.reason
                db.execute(
                    "INSERT INTO replays VALUES (?, ?, ?, ?, ?)",
                    (attempt_id, *counts, reason, replay.saved_usd),
                )

    def add_cancelled(self, spent: CancelledTrial) -> None:
        with _writing(self.path), self._db:
            self._db.execute("INSERT INTO cancelled VALUES (?)", (spent.model_dump_json(),))

    def close(self) -> None:
        """Checkpoint the WAL, so that the run file can be copied on its own."""
        # If a reader is attached or the disk is full, the WAL stays and SQLite still reads it.
        with contextlib.suppress(sqlite3.OperationalError):
            self._db.executescript(
                "PRAGMA busy_timeout = 2000; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA journal_mode = DELETE;"
            )
        self._db.close()
        self._lock.release()


def _columns(trial: Trial) -> tuple[object, ...]:
    dimensions = [trial.dimensions[name] for name in DIMENSIONS]
    return (
        trial.task,
        trial.repeat,
        trial.attempt,
        True,
        trial.extra,
        trial.counted,
        trial.verdict.value,
        trial.failure and trial.failure.value,
        trial.cause,
        trial.score,
        *(value for dimension in dimensions for value in (dimension.score, dimension.reason)),
        trial.started_at,
        trial.seconds,
        trial.step_count,
        len(trial.unexpected_files),
        any(check.judged for check in trial.dimensions.outcome.checks),
        trial.counted and "no_trace" in trial.dimensions.security.notes,
        trial.not_rescored is not None,
        *_usage_values(trial.usage.agent),
        *_usage_values(trial.usage.judge),
    )
