title: Find the commit that broke it
description: Search some fifty commits for a regression, past an earlier one that was fixed, commits that do not run, and a misleading blame.
tags: [git, medium]
timeout_sec: 600
protected_files: [quote.py, zones.py, rates]
