title: Pagination that loses rows
description: Fix cursor pagination over ties, NULLs and both directions, while rows are added and removed between pages.
tags: [code, medium]
timeout_sec: 600
expected_files: [helpdesk, tests]
protected_files: [docs, helpdesk/schema.sql]
