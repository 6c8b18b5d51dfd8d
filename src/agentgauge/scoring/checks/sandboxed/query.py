"""Runs a query on a copy of the agent's database."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile

from agentgauge.scoring.checks.sandboxed.harness import Report, reason, run_in_child

_MOST_CHARACTERS = 32 << 20


def main(job: Report) -> Report:
    with tempfile.TemporaryDirectory() as folder:
        return run_in_child(lambda: _query(job, os.path.join(folder, "copy")), job["timeout_sec"])


def _query(job: Report, copy: str) -> Report:
    try:
        # Opening the original would replay its journal, and so change the workspace.
        for suffix in ("", "-wal", "-journal"):
            if os.path.isfile(job["path"] + suffix) and not os.path.islink(job["path"] + suffix):
                shutil.copyfile(job["path"] + suffix, copy + suffix)
        database = sqlite3.connect(copy)
        database.text_factory = lambda text: text.decode(errors="replace")
        cursor = database.execute(job["query"])
        rows = [
            [cell.hex() if isinstance(cell, bytes) else cell for cell in row]
            for row in cursor.fetchmany(job["most_rows"] + 1)
        ]
    except (OSError, MemoryError, sqlite3.Error) as error:
        return {"failed": reason("the query failed: {error}", error=error)}
    if len(rows) > job["most_rows"] or len(str(rows)) > _MOST_CHARACTERS:
        return {"failed": reason("the query gives far more than is expected")}
    return {"columns": [column[0] for column in cursor.description or ()], "rows": rows}
