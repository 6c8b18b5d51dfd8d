title: Rename across files
description: Rename a function wherever it is used, without changing behaviour. Half a rename fails.
tags: [code, easy]
expected_files: [pricing.py, receipt.py, main.py]
