title: Migrate a function's signature
description: Replace positional parameters with an options object, and update every caller.
tags: [code, easy]
expected_files: [money.py, cart.py, refunds.py, main.py]
