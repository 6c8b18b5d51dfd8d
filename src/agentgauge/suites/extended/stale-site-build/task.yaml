title: An incremental build that goes stale
description: Make a site generator's cache right under any sequence of edits and failed builds, without converting unchanged pages.
tags: [code, hard]
timeout_sec: 900
expected_files: [sitegen, tests]
protected_files: [README.md, example]
