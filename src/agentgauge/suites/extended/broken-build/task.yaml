title: A release build that no longer works
description: Repair the build of a single-file Python application. Each fault hides the next, and the last ones show only outside the checkout.
tags: [code, medium]
timeout_sec: 600
expected_files: [build.py, pyproject.toml, src, dist, tests]
protected_files: [RELEASING.md]
