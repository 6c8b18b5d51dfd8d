title: Add a function
description: Add a function to an existing module. The check imports the module and calls it.
tags: [code, easy]
expected_files: [averages.py, "test_*.py"]
