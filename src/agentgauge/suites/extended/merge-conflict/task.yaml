title: Merge a long-lived branch
description: Resolve a textual conflict and a modify/delete conflict, and notice the two clashes that git does not report.
tags: [git, medium]
timeout_sec: 600
expected_files: [notify, migrations, tests]
protected_files: [CONTRIBUTING.md]
