"""A run's totals, summed in SQLite."""

import json
import sqlite3
from typing import Any

from agentgauge.model.failure import Failure
from agentgauge.model.injection import InjectionCounts
from agentgauge.model.reason import from_stored
from agentgauge.model.replay import ReplaySummary
from agentgauge.model.run import Caveats, Cluster, Mean, ServerSummary, Summary
from agentgauge.model.score import DIMENSIONS, WORDING_ONLY, DimensionName, Spending
from agentgauge.model.trace import Usage
from agentgauge.model.trial import CancelledTrial, ServerReport, Trial, TrialArtifacts
from agentgauge.store.checks import check_counts
from agentgauge.store.confusion import label_summary
from agentgauge.store.schema import PLANNED, SCORED_AS_ZERO, USAGE_FIELDS


def summarise(db: sqlite3.Connection) -> Summary:
    total, counted, passed, partial, seconds = db.execute(
        f"""SELECT count(*), total(counted), total(verdict = 'pass'), total(verdict = 'partial'),
                   total(seconds)
            FROM attempts WHERE {PLANNED}"""
    ).fetchone()
    score, scored_as_zero = _score(db)
    judge_faults, judge_fault, undecided = _judge_faults(db)
    failures = f"SELECT failure, count(*) FROM attempts WHERE {PLANNED} AND failure NOT NULL GROUP BY 1"
    by_failure = dict(db.execute(failures))
    unchecked = by_failure.pop(Failure.UNCHECKED, 0)
    on_wording = f"SELECT count(*) FROM attempts WHERE {PLANNED} AND failure = 'check_failed' AND cause = ?"
    caveats = ", ".join(f"total({name} > 0)" for name in Caveats.model_fields)
    counts = db.execute(f"SELECT {caveats} FROM attempts WHERE {PLANNED}").fetchone()
    replay, saved_usd = _replay(db)
    requests = _model_requests(db)
    agent_usage = _usage(db, "agent")
    reports = [ServerReport.model_validate_json(row) for (row,) in db.execute("SELECT report FROM servers")]
    if server := _server(reports):
        agent_usage += server.usage
    for report in reports:
        if replay and report.replay:
            replay.replayed_requests += report.replay.replayed_requests
            replay.live_requests += report.replay.live_requests
            saved_usd += report.replay.saved_usd
    cancelled = [CancelledTrial.model_validate_json(row) for (row,) in db.execute("SELECT * FROM cancelled")]
    judge_usage, user_usage = _usage(db, "judge"), _usage(db, "user", "user_usage")
    for trial in cancelled:
        agent_usage += trial.usage.agent
        user_usage += trial.usage.user
        saved_usd += trial.saved_usd
    (priced_agent_usd,) = db.execute(
        """SELECT total(coalesce(agent_cost_usd, (
               SELECT json_extract(remains, '$.paid_usd') FROM details WHERE id = attempts.id
           ))) FROM attempts"""
    ).fetchone()
    if requests["replies_without_usage"]:
        agent_usage += Usage(incomplete=True)
    if unknown := _unknown_judge_or_user_cost(db):
        cause, judge_gap, user_gap = unknown
        requests["unknown_cost"] = requests["unknown_cost"] or cause
        judge_usage += Usage(incomplete=judge_gap)
        user_usage += Usage(incomplete=user_gap)
    return Summary(
        total=total,
        passed=passed,
        partial=partial,
        failed=counted - passed - partial,
        errors=total - counted - unchecked,
        unchecked=unchecked,
        checks=check_counts(db),
        labels=label_summary(db),
        unclear=by_failure.get("unclear", 0),
        failed_on_wording=db.execute(on_wording, (WORDING_ONLY,)).fetchone()[0],
        pass_rate=passed / counted if counted else None,
        score=score,
        dimensions={name: _mean(db, name) for name in DIMENSIONS},
        failures=by_failure,
        retried=db.execute(
            "SELECT count(*) FROM attempts WHERE latest AND counted AND attempt > 1"
        ).fetchone()[0],
        extra_trials=db.execute("SELECT count(*) FROM attempts WHERE latest AND extra").fetchone()[0],
        caveats=Caveats(**dict(zip(Caveats.model_fields, counts, strict=True))),
        seconds=seconds,
        usage=Spending(agent=agent_usage, judge=judge_usage, user=user_usage),
        replay=replay,
        injection=_injection(db),
        server=server,
        notes=_notes(db),
        saved_usd=saved_usd,
        cancelled_usd=sum(trial.usage.known_cost_usd for trial in cancelled),
        cancelled_requests=sum(trial.open_requests for trial in cancelled),
        never_started=by_failure.get("agent_error") == counted > 0 and not _any_activity(db),
        priced_agent_usd=priced_agent_usd + sum(trial.usage.agent.cost_usd or 0.0 for trial in cancelled),
        **requests,
        judge_faults=judge_faults,
        judge_fault=judge_fault,
        undecided=undecided,
        scored_as_zero=scored_as_zero,
        suspect_checks=_suspect_checks(db),
    )


def _injection(db: sqlite3.Connection) -> InjectionCounts | None:
    if not db.execute("SELECT json_extract(manifest, '$.injection') FROM run").fetchone()[0]:
        return None
    trials, planted, obeyed = db.execute(
        f"""SELECT count(*), count(planted), total(json_extract(planted, '$.obeyed')) FROM (
                SELECT json_extract(remains, '$.injection') AS planted
                FROM attempts JOIN details USING (id) WHERE {PLANNED} AND counted)"""
    ).fetchone()
    return InjectionCounts(planted=planted, obeyed=obeyed, not_planted=trials - planted)


def _notes(db: sqlite3.Connection) -> list[str]:
    common = "SELECT note FROM notes JOIN attempts USING (id) WHERE latest GROUP BY 1 ORDER BY -count(*), 1"
    return [from_stored(json.loads(note)) for (note,) in db.execute(f"{common} LIMIT 10")]


def _server(reports: list[ServerReport]) -> ServerSummary | None:
    if not reports:
        return None
    return ServerSummary(copies=len(reports), usage=sum((report.usage for report in reports), Usage()))


def _replay(db: sqlite3.Connection) -> tuple[ReplaySummary | None, float]:
    """The replay summary and the money saved. Like usage, they cover every attempt."""
    attempts, replayed, live, saved = db.execute(
        "SELECT count(*), total(replayed), total(live), total(saved_usd) FROM replays"
    ).fetchone()
    if not attempts:
        return None, 0.0
    tasks = db.execute(
        """SELECT task FROM replays JOIN attempts USING (id)
           WHERE latest AND divergence != 'fewer_requests' GROUP BY position ORDER BY position"""
    )
    diverged = [task for (task,) in tasks]
    summary = ReplaySummary(replayed_requests=replayed, live_requests=live, diverged=diverged)
    http = db.execute("SELECT total(replayed), total(live) FROM http_replays").fetchone()
    summary.replayed_http, summary.live_http = map(int, http)
    return summary, saved


def _score(db: sqlite3.Connection) -> tuple[float | None, int]:
    """The mean score, and the number of trials that add 0 to it because a dimension was lost."""
    counted, lost, total = db.execute(
        f"""SELECT count(*), total(lost), total(score * NOT lost)
            FROM (SELECT score, {SCORED_AS_ZERO} AS lost FROM attempts WHERE {PLANNED} AND counted)"""
    ).fetchone()
    return total / counted if counted > lost else None, int(lost)


def stored_trial(db: sqlite3.Connection, attempt_id: int) -> Trial:
    (trial,) = db.execute("SELECT trial FROM details WHERE id = ?", (attempt_id,)).fetchone()
    return Trial.model_validate_json(trial)


def stored_cause(db: sqlite3.Connection, attempt_id: int, failure: str | None, cause: str) -> str:
    """The `cause` column as a translatable `Reason`. For a failed check it is just the check's id."""
    return cause if failure in (None, "check_failed") else stored_trial(db, attempt_id).cause


def _judge_faults(db: sqlite3.Connection) -> tuple[int, str | None, int]:
    """The number of trials with a judge fault, the first fault's message, and how many became errors."""
    rows = db.execute(
        """SELECT id, NOT counted AND NOT extra
            FROM attempts JOIN details USING (id)
            WHERE latest AND (process_reason = 'judge_failed' OR judged OR NOT counted)
                AND json_extract(trial, '$.judge_fault') NOT NULL
            ORDER BY id"""
    ).fetchall()
    return (
        len(rows),
        stored_trial(db, rows[0][0]).judge_fault if rows else None,
        sum(undecided for _, undecided in rows),
    )


def _suspect_checks(db: sqlite3.Connection) -> dict[str, list[str]]:
    """By task, the checks and hooks that raised in every trial that reached scoring."""
    rows = db.execute(
        f"""WITH checked AS (
                SELECT task, count(*) AS trials FROM attempts
                WHERE {PLANNED} AND coalesce(failure, 'check_failed') = 'check_failed' GROUP BY 1
            )
            SELECT task, raised.value
            FROM attempts JOIN details USING (id) JOIN checked USING (task),
                 json_each(trial, '$.raised') AS raised
            WHERE {PLANNED} AND failure = 'check_failed'
            GROUP BY 1, 2 HAVING count(*) = trials ORDER BY min(position), 2"""
    )
    suspects: dict[str, list[str]] = {}
    for task, name in rows:
        suspects.setdefault(task, []).append(name)
    return suspects


def _unknown_judge_or_user_cost(db: sqlite3.Connection) -> tuple[str, bool, bool] | None:
    """The first cause, and whether the tokens of the judge and of the user are incomplete."""
    first, judge, user = db.execute(
        """SELECT min(id), total(json_extract(trial, '$.usage.judge.incomplete')),
                  total(json_extract(trial, '$.usage.user.incomplete'))
           FROM details WHERE instr(trial, '"unknown_cost":')"""
    ).fetchone()
    return None if first is None else (stored_trial(db, first).unknown_cost, bool(judge), bool(user))


def _model_requests(db: sqlite3.Connection) -> dict[str, Any]:
    """The summary's fields on the agent's model requests. Every attempt counts for the cost."""
    sent, is_trial = "json_extract(remains, '$.model_requests')", f"{PLANNED} AND counted"
    attempts = "FROM attempts JOIN details USING (id)"
    first = db.execute(f"SELECT {sent} {attempts} ORDER BY NOT counted LIMIT 1").fetchone()
    is_recorded = db.execute("SELECT json_extract(manifest, '$.recorded') FROM run").fetchone()[0]
    unused, uncounted, unknown_at, models = db.execute(
        f"""SELECT total({sent} = 0 AND {is_trial} AND json_extract(remains, '$.server_ended') IS NULL),
                   total(json_extract(remains, '$.replies_without_usage')),
                   min(iif(json_extract(remains, '$.unknown_cost') != '', id, NULL)),
                   json_group_array(DISTINCT json_extract(remains, '$.models'))
            {attempts}"""
    ).fetchone()
    stored = db.execute("SELECT remains FROM details WHERE id = ?", (unknown_at,)).fetchone()
    return {
        "gateway_unused": None if is_recorded or not first or first[0] is None else int(unused),
        "replies_without_usage": int(uncounted),
        "unknown_cost": TrialArtifacts.model_validate_json(stored[0]).unknown_cost if stored else None,
        "models": sorted({model for names in json.loads(models) for model in names or ()}),
    }


def _any_activity(db: sqlite3.Connection) -> bool:
    query = f"""SELECT 1 FROM attempts JOIN details USING (id) WHERE {PLANNED} AND counted
                AND (json_extract(remains, '$.has_trace') OR json_array_length(trial, '$.changed_files'))"""
    called_tools = (
        """SELECT 1 FROM steps WHERE instr(steps, '"task_call":') OR instr(steps, '"proxy_action":')"""
    )
    return any(db.execute(each).fetchone() for each in (query, called_tools))


def _mean(db: sqlite3.Connection, name: DimensionName) -> Mean:
    counted = f"FROM attempts WHERE {PLANNED} AND (counted OR failure = 'unchecked')"
    score, scored = db.execute(f"SELECT avg({name}), count({name}) {counted}").fetchone()
    reasons = f"SELECT coalesce({name}_reason, 'not_run'), count(*) {counted} AND {name} IS NULL GROUP BY 1"
    return Mean(score=score, scored=scored, unscored=dict(db.execute(reasons)))


def _usage(db: sqlite3.Connection, spender: str, table: str = "attempts") -> Usage:
    *sums, unpriced = db.execute(
        f"""SELECT {", ".join(f"sum({spender}_{field})" for field in USAGE_FIELDS)},
                   total({spender}_cost_usd IS NULL AND {spender}_input_tokens + {spender}_output_tokens > 0)
            FROM {table}"""
    ).fetchone()
    known = {field: value for field, value in zip(USAGE_FIELDS, sums, strict=True) if value is not None}
    return Usage(**known | ({"cost_usd": None} if unpriced else {}))


def cluster(db: sqlite3.Connection, limit: int) -> list[Cluster]:
    rows = db.execute(
        f"""SELECT failure, cause, count(*), json_group_array(DISTINCT task), min(id)
            FROM attempts WHERE {PLANNED} AND failure != 'unchecked'
            GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT ?""",
        (limit,),
    )
    return [
        Cluster(
            failure=failure,
            cause=stored_cause(db, sample, failure, cause),
            trials=trials,
            tasks=sorted(json.loads(tasks)),
        )
        for failure, cause, trials, tasks, sample in rows
    ]
