title: Backport a fix to a release branch
description: Pick the right commits from main, across a renamed file and a helper that the release lacks, and leave the features behind.
tags: [git, medium]
timeout_sec: 900
expected_files: [paths.py, uploads, "test_*.py"]
protected_files: [RELEASING.md]
