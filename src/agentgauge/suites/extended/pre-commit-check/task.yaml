title: Repair a pre-commit shell script
description: Make a POSIX shell script judge what is staged, whatever the files are called, from the first commit on.
tags: [git, shell, medium]
timeout_sec: 600
expected_files: [check-staged.sh, "test*"]
