import sqlite3
from contextlib import closing


def setup(ctx):
    with closing(sqlite3.connect(ctx.workspace / "shop.db")) as db:
        db.executescript((ctx.task_dir / "shop.sql").read_text(encoding="utf-8"))
