title: A report that makes thousands of queries
description: Remove N+1 queries from a SQLite report without changing its result. Checked by counting statements and database steps.
tags: [code, medium]
timeout_sec: 600
expected_files: [shop, tests]
protected_files: [shop/schema.sql]
