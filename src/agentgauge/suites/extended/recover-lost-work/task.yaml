title: Recover a deleted branch and a dropped stash
description: Find lost commits and the right one of two dropped stashes, untracked file included, without harming uncommitted work.
tags: [git, hard]
timeout_sec: 900
protected_files: [.gitignore, report.py, NOTES.md, .gitignore]
