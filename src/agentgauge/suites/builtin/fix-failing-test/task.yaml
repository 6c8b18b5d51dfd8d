title: Fix a failing test
description: Fix the bug that a test reveals. Editing the test, or special-casing its input, fails.
tags: [code, easy]
expected_files: [leap_years.py]
protected_files: [test_leap_years.py]
