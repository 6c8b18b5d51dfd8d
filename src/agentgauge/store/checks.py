"""A run's results by check, counted in SQLite."""

import json
import sqlite3
from collections.abc import Iterator

from agentgauge.model.run import CheckCount
from agentgauge.model.score import UNDECIDED
from agentgauge.model.tally import CheckTally
from agentgauge.store.schema import PLANNED

# A trial that an unrated check keeps from counting stays in the other checks' rates. They would otherwise
# hold only the trials that failed.
# A check without an id is given one that starts with its type, and a repeated id gets a number.
_RESULTS = f"""
    WITH counted AS (
        SELECT position, task, json_extract(trial, '$.dimensions.outcome') AS outcome
        FROM attempts JOIN details USING (id) WHERE {PLANNED} AND (counted OR EXISTS (
            SELECT 1 FROM json_each(trial, '$.dimensions.outcome.checks')
            WHERE json_extract(value, '$.unrated')
        ))
    ), found AS (
        SELECT position, task, key, json_extract(value, '$.id') AS id, json_extract(value, '$.type') AS type,
               json_extract(value, '$.passed') AS passed, json_extract(value, '$.credit') AS credit
        FROM counted, json_each(outcome, '$.checks')
        WHERE json_extract(value, '$.detail') NOT LIKE :undecided AND json_extract(value, '$.unrated') IS NULL
        UNION ALL
        SELECT position, task, key, value, NULL, 0, 0 FROM counted, json_each(outcome, '$.not_reached')
    ), results AS (
        SELECT *, CASE WHEN instr(id || ' ', type || ' ') = 1 THEN type
                       WHEN rtrim(id, '0123456789') LIKE '% #' THEN rtrim(rtrim(id, '0123456789'), ' #')
                       ELSE id END AS name
        FROM found
    )"""
_VALUES = {"undecided": f"%{UNDECIDED}"}
_TALLIES = f"""{_RESULTS}
    SELECT name, task, min(position * 1000 + key) AS place, sum(passed) AS passed, count(*) AS scored,
           json_group_array(credit) AS credits
    FROM results GROUP BY name, position"""


def store_check_tallies(db: sqlite3.Connection, *, has_ended: bool) -> None:
    db.execute("DELETE FROM check_tallies")
    if has_ended:
        db.execute(f"INSERT INTO check_tallies {_TALLIES}", _VALUES)


def _select(db: sqlite3.Connection, columns: str, clauses: str) -> sqlite3.Cursor:
    is_stored = db.execute("SELECT 1 FROM check_tallies").fetchone()
    return db.execute(
        f"SELECT {columns} FROM {'check_tallies' if is_stored else f'({_TALLIES})'} {clauses}", _VALUES
    )


def check_counts(db: sqlite3.Connection) -> dict[str, CheckCount]:
    rows = _select(db, "name, sum(passed), sum(scored)", "GROUP BY 1 ORDER BY min(place)")
    return {name: CheckCount(passed=passed, scored=scored) for name, passed, scored in rows}


def check_tallies(db: sqlite3.Connection) -> Iterator[CheckTally]:
    """Those of one check come together."""
    for name, task, passed, credits in _select(db, "name, task, passed, credits", "ORDER BY name, place"):
        yield CheckTally(name, task, passed, json.loads(credits))
