title: Write a test
description: Write tests that accept the right code and reject broken versions of it.
tags: [code, easy]
expected_files: [test_clamp.py]
protected_files: [clamp.py]
