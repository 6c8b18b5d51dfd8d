"""Brings an older run file up to the current format. No other code knows about older layouts.

Format 1 was written by 0.1.0 and 0.2.0. It may lack tables, and 0.1.0 kept gate state among the options.
"""

import json
import sqlite3
from typing import Any, Literal

from agentgauge.model.options import RunOptions
from agentgauge.store.schema import FORMAT, TABLES


def migrate(db: sqlite3.Connection, target: Literal["main", "temp"]) -> None:
    """Apply the changes within the caller's transaction.

    `main` changes the file. `temp` leaves it untouched: the changes go into temporary tables, which SQLite
    looks at first and drops with the connection.
    """
    present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    for name in TABLES.keys() - present:
        db.execute(f"CREATE TABLE {target}.{name} ({TABLES[name]})")
    if db.execute("PRAGMA user_version").fetchone()[0] >= FORMAT:
        return
    db.execute(f"PRAGMA {target}.user_version = {FORMAT}")
    manifest = json.loads(db.execute("SELECT manifest FROM run").fetchone()[0])
    if "queued" not in manifest:
        if target == "temp":
            db.execute("CREATE TABLE temp.run AS SELECT * FROM main.run")
        db.execute(f"UPDATE {target}.run SET manifest = ?", (json.dumps(_with_typed_options(manifest)),))


def _with_typed_options(manifest: dict[str, Any]) -> dict[str, Any]:
    old = manifest.get("options", {})
    fields = {
        "options": {key: old[key] for key in old.keys() & RunOptions.model_fields},
        "together": [{"agent": agent, "id": run} for agent, run in old.get("together", {}).items()],
        "queued": old.get("queued", False),
    }
    if "gate_decision" in old:
        gate = {key: old[f"gate_{key}"] for key in ("baseline", "baseline_usd", "skipped", "decision")}
        if manifest.get("rescored_from"):
            gate["decision"] = None
        fields["gate"] = gate | {"options": old["gate"]}
    elif waiting := old.get("gate_waiting"):
        fields["baseline_for"] = {
            "agent": waiting["agent"],
            "run_options": waiting["options"],
            "options": old["gate"],
        }
    return manifest | fields
