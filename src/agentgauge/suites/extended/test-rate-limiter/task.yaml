title: Tests that would catch a regression
description: Write tests for a stateful rate limiter. They must accept it and reject nine subtly broken versions.
tags: [code, medium]
timeout_sec: 600
expected_files: [test_limiter.py]
protected_files: [limiter.py]
