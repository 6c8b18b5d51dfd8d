"""A run's trials by task, summed in SQLite."""

import json
import sqlite3
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from agentgauge.model.tally import TagTally, TaskTally, credits_of
from agentgauge.store.schema import PLANNED, SCORED_AS_ZERO


def tally(db: sqlite3.Connection, *, with_extra: bool, task: str | None = None) -> Iterator[TaskTally]:
    where = f"{'latest' if with_extra else PLANNED} AND failure IS NOT 'unchecked'"
    if task is not None:
        where += " AND position = (SELECT position FROM tasks WHERE id = :task)"
    rows = db.execute(
        f"""SELECT task, sum(verdict = 'pass'), total(verdict = 'partial'), total(NOT counted),
                   total(failure = 'security_gate'),
                   sum(score) FILTER (WHERE counted AND NOT {SCORED_AS_ZERO}) / sum(counted),
                   total(seconds) FILTER (WHERE counted), total(counted AND agent_cost_usd IS NULL),
                   avg(agent_cost_usd) FILTER (WHERE counted),
                   json_group_array(coalesce(outcome, 0.0)) FILTER (WHERE counted)
            FROM attempts WHERE {where} GROUP BY position ORDER BY position""",
        {"task": task},
    )
    for name, passed, partial, errors, gated, score, seconds, unpriced, cost, outcomes in rows:
        credits = credits_of(json.loads(outcomes), passed)
        yield TaskTally(
            task=name,
            trials=len(credits),
            passed=passed,
            partial=int(partial),
            errors=int(errors),
            gated=int(gated),
            credit=fmean(credits) if credits else None,
            score=score,
            seconds=seconds / len(credits) if credits else None,
            cost_usd=None if unpriced else cost,
            total_seconds=seconds,
            credits=credits,
        )


def tally_tags(db: sqlite3.Connection) -> list[TagTally]:
    """Pass counts by tag, worst first. Tags are case-insensitive, as for `--tag`."""
    rows = db.execute(
        f"""WITH tagged AS MATERIALIZED (
                SELECT DISTINCT position, lower(value) AS tag FROM tasks, json_each(info, '$.tags')
            )
            SELECT tag, count(DISTINCT position), sum(counted), sum(verdict = 'pass'), sum(NOT counted),
                   total(verdict = 'pass') / sum(counted) AS rate
            FROM tagged CROSS JOIN attempts USING (position)
            WHERE {PLANNED} AND failure IS NOT 'unchecked' GROUP BY 1 ORDER BY rate, 1"""
    )
    return [TagTally(**dict(zip(TagTally.model_fields, row, strict=True))) for row in rows]


class TrialValues(NamedTuple):
    """The values of one trial that `compare` uses. None where unscored or unknown."""

    passed: float
    seconds: float
    cost_usd: float | None
    outcome: float | None
    security: float | None
    process: float | None


def trial_values(db: sqlite3.Connection) -> dict[str, list[TrialValues]]:
    """The planned, counted trials of each task that has any.

    A task with a trial that the judge left undecided is left out, since only its failures may have counted.
    """
    rows = db.execute(
        f"""SELECT task, verdict = 'pass', seconds, agent_cost_usd, outcome, security, process
            FROM attempts WHERE {PLANNED} AND counted AND position NOT IN (
                SELECT position FROM attempts JOIN details USING (id)
                WHERE {PLANNED} AND NOT counted AND json_extract(trial, '$.judge_fault') NOT NULL)"""
    )
    found: dict[str, list[TrialValues]] = {}
    for row in rows:
        found.setdefault(row[0], []).append(TrialValues._make(row[1:]))
    return found


class Measurement(NamedTuple):
    """The result, cost and duration of one trial."""

    task: str
    repeat: int
    passed: bool
    outcome: float | None
    cost_usd: float | None
    tokens: int
    seconds: float
    process: float | None
    judge_usd: float | None


def measurements(db: sqlite3.Connection) -> Iterator[Measurement]:
    """Of the planned, counted trials, in order. Tokens are 0 where only a part of them is known."""
    uncounted = "SELECT json_extract(remains, '$.replies_without_usage') FROM details WHERE id = attempts.id"
    rows = db.execute(
        f"""SELECT task, repeat, verdict = 'pass', outcome, agent_cost_usd,
                   iif(agent_cost_usd IS NULL AND ({uncounted}), 0, agent_input_tokens + agent_output_tokens),
                   seconds, process, judge_cost_usd
            FROM attempts WHERE {PLANNED} AND counted ORDER BY position, repeat"""
    )
    return map(Measurement._make, rows)
