title: Add options to a command-line tool
description: Give a small reporting script a date range, with the usual handling of bad arguments.
tags: [code, easy]
timeout_sec: 300
expected_files: [timesheet.py, README.md, "test_*.py", tests]
protected_files: [hours.csv]
