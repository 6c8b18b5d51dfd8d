"""Run files: one SQLite database a run."""
