"""The layout of a run file."""

APPLICATION_ID = 0x41474155  # "AGAU": tells a run file from other SQLite databases
FORMAT = 2  # raise it in each release that changes what is stored, and extend migration.py
START_UP = 0  # in place of an attempt's id: the recording of a server's first start-up
STEPS_PER_CHUNK = 20
PLANNED = "latest AND NOT extra"  # the attempts that totals are made of

# A product with a factor missing is too high, so a failed judge or a withheld trace would lift a mean.
SCORED_AS_ZERO = """(counted AND (process_reason IS 'judge_failed' OR (
    (without_trace OR security IS NULL) AND score > 0 AND EXISTS (
        SELECT 1 FROM details WHERE details.id = attempts.id
        AND json_extract(remains, '$.missing_trace') NOT NULL))))"""

# Numbers are columns, so that totals are summed by SQLite and no run is ever held in memory.
USAGE_FIELDS = (
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost_usd",
)
USAGE_COLUMNS = [f"{spender}_{field}" for spender in ("agent", "judge") for field in USAGE_FIELDS]

TABLES = {
    "run": "manifest TEXT NOT NULL, summary TEXT",
    "tasks": "position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, info TEXT NOT NULL",
    "agent_parts": "parts BLOB NOT NULL",  # compressed JSON
    "attempts": f"""
        id INTEGER PRIMARY KEY,
        position INTEGER NOT NULL, task TEXT NOT NULL, repeat INTEGER NOT NULL, attempt INTEGER NOT NULL,
        latest INTEGER NOT NULL, extra INTEGER NOT NULL, counted INTEGER NOT NULL,
        verdict TEXT NOT NULL, failure TEXT, cause TEXT NOT NULL, score REAL NOT NULL,
        outcome REAL, outcome_reason TEXT, security REAL, security_reason TEXT,
        process REAL, process_reason TEXT, started_at REAL NOT NULL, seconds REAL NOT NULL,
        step_count INTEGER NOT NULL, unexpected_files INTEGER NOT NULL,
        judged INTEGER NOT NULL, without_trace INTEGER NOT NULL, not_rescored INTEGER NOT NULL,
        {", ".join(USAGE_COLUMNS)},
        UNIQUE (position, repeat, attempt)""",
    # In these three, `id` is the attempt's.
    "details": "id INTEGER PRIMARY KEY, trial TEXT NOT NULL, remains TEXT NOT NULL",
    "recordings": "id INTEGER PRIMARY KEY, askers TEXT, packed BLOB",
    "replays": "id INTEGER PRIMARY KEY, replayed INTEGER, live INTEGER, divergence TEXT, saved_usd REAL",
    "http_replays": "replayed INTEGER, live INTEGER",
    "notes": "id INTEGER, note TEXT NOT NULL",  # `id` is the attempt's
    "servers": "report TEXT NOT NULL",  # for each attempt that started a copy
    "cancelled": "spent TEXT NOT NULL",  # for each trial that was cancelled after a model request
    # Of an ended run. Counting them means reading every trial.
    "check_tallies": "name TEXT, task TEXT, place INTEGER, passed INTEGER, scored INTEGER, credits TEXT",
    "steps": "id INTEGER PRIMARY KEY, steps TEXT NOT NULL",
    "contents": "digest TEXT PRIMARY KEY, content BLOB NOT NULL",
    "shared_parts": "digest TEXT PRIMARY KEY, packed BLOB",
    "user_usage": ", ".join(f"user_{name}" for name in USAGE_FIELDS),
}
SCHEMA = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};" + "".join(
    f"CREATE TABLE {name} ({columns});" for name, columns in TABLES.items()
)


def chunk_id(attempt_id: int, chunk: int) -> int:
    """The key of a row of `steps`. Packing both parts into one integer saves a second index."""
    return attempt_id << 24 | chunk
