title: A rule language from its specification
description: Add a parser and evaluator with three-valued logic, versions, segments and exact error columns to a feature-flag library.
tags: [code, hard]
timeout_sec: 900
expected_files: [flags, tests]
protected_files: [docs]
