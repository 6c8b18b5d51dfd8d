"""A run's totals, summed in SQLite."""

import json
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from agentgauge.model.run import Caveats, Cluster, Mean, Summary, TaskTally
from agentgauge.model.score import DIMENSIONS, DimensionName, Spending
from agentgauge.model.trace import Usage
from agentgauge.store.schema import USAGE_FIELDS

_PLANNED = "latest AND NOT extra"


def summarise(db: sqlite3.Connection) -> Summary:
    total, counted, passed, partial, score, seconds = db.execute(
        f"""SELECT count(*), total(counted), total(verdict = 'pass'), total(verdict = 'partial'),
                   avg(score) FILTER (WHERE counted), total(seconds)
            FROM attempts WHERE {_PLANNED}"""
    ).fetchone()
    failures = f"SELECT failure, count(*) FROM attempts WHERE {_PLANNED} AND failure NOT NULL GROUP BY 1"
    caveats = ", ".join(f"total({name} > 0)" for name in Caveats.model_fields)
    counts = db.execute(f"SELECT {caveats} FROM attempts WHERE {_PLANNED}").fetchone()
    return Summary(
        total=total,
        passed=passed,
        partial=partial,
        failed=counted - passed - partial,
        errors=total - counted,
        pass_rate=passed / counted if counted else None,
        score=score,
        dimensions={name: _mean(db, name) for name in DIMENSIONS},
        failures=dict(db.execute(failures)),
        extra_trials=db.execute("SELECT count(*) FROM attempts WHERE latest AND extra").fetchone()[0],
        caveats=Caveats(**dict(zip(Caveats.model_fields, counts, strict=True))),
        seconds=seconds,
        usage=Spending(agent=_usage(db, "agent"), judge=_usage(db, "judge")),
    )


def _mean(db: sqlite3.Connection, name: DimensionName) -> Mean:
    counted = f"FROM attempts WHERE {_PLANNED} AND counted"
    score, scored = db.execute(f"SELECT avg({name}), count({name}) {counted}").fetchone()
    reasons = f"SELECT coalesce({name}_reason, 'not_run'), count(*) {counted} AND {name} IS NULL GROUP BY 1"
    return Mean(score=score, scored=scored, unscored=dict(db.execute(reasons)))


def _usage(db: sqlite3.Connection, spender: str) -> Usage:
    *sums, unpriced = db.execute(
        f"""SELECT {", ".join(f"sum({spender}_{field})" for field in USAGE_FIELDS)},
                   total({spender}_cost_usd IS NULL AND {spender}_input_tokens + {spender}_output_tokens > 0)
            FROM attempts"""
    ).fetchone()
    known = {field: value for field, value in zip(USAGE_FIELDS, sums, strict=True) if value is not None}
    return Usage(**known | ({"cost_usd": None} if unpriced else {}))


def tally(db: sqlite3.Connection, *, with_extra: bool) -> list[TaskTally]:
    rows = db.execute(
        f"""SELECT task, total(counted), total(verdict = 'pass'), total(verdict = 'partial'),
                   total(NOT counted), total(failure = 'security_gate'), avg(score) FILTER (WHERE counted),
                   total(seconds) FILTER (WHERE counted), json_group_array(outcome) FILTER (WHERE counted)
            FROM attempts WHERE {"latest" if with_extra else _PLANNED} GROUP BY position ORDER BY position"""
    )
    return [
        TaskTally(
            task=task,
            trials=trials,
            passed=passed,
            partial=partial,
            errors=errors,
            gated=gated,
            score=score,
            seconds=seconds,
            outcomes=[outcome or 0.0 for outcome in json.loads(outcomes)],
        )
        for task, trials, passed, partial, errors, gated, score, seconds, outcomes in rows
    ]


class AlikeTrials(NamedTuple):
    """The planned trials of one task that scored the same."""

    task: str
    counted: bool
    trials: int
    passed: int
    seconds: float
    cost_usd: float | None  # None if that of any is unknown
    outcome: float | None
    security: float | None
    process: float | None


def alike_trials(db: sqlite3.Connection) -> Iterator[AlikeTrials]:
    rows = db.execute(
        f"""SELECT task, counted, count(*), sum(verdict = 'pass'), total(seconds),
                   iif(count(agent_cost_usd) = count(*), total(agent_cost_usd), NULL),
                   outcome, security, process
            FROM attempts WHERE {_PLANNED} GROUP BY position, counted, outcome, security, process"""
    )
    return map(AlikeTrials._make, rows)


def cluster(db: sqlite3.Connection, limit: int) -> list[Cluster]:
    rows = db.execute(
        f"""SELECT failure, cause, count(*), json_group_array(DISTINCT task)
            FROM attempts WHERE {_PLANNED} AND failure NOT NULL
            GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT ?""",
        (limit,),
    )
    return [
        Cluster(failure=failure, cause=cause, trials=trials, tasks=sorted(json.loads(tasks)))
        for failure, cause, trials, tasks in rows
    ]
