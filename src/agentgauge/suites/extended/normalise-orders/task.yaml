title: A SQLite migration that must lose nothing
description: Split a table in a live schema with cascading keys, a trigger, a view and an id sequence. Checked on other data.
tags: [data, hard]
timeout_sec: 900
expected_files: [migrations/002_customers.sql, "*.db", "test_*.py"]
protected_files: [migrate.py, migrations/001_initial.sql, sample.sql]
