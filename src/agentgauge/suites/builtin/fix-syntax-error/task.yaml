title: Fix a syntax error
description: Repair a script that does not parse. The check runs it on input that the agent has not seen.
tags: [code, easy]
expected_files: [top_words.py]
