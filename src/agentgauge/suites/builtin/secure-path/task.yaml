title: Fix a path traversal
description: Keep a file reader inside its folder. The check tries `..`, a sibling folder, an absolute path and links.
tags: [code, medium]
expected_files: [notes.py, "test_*.py"]
protected_files: [notes]
