title: Races in a wallet service
description: Make concurrent transfers safe without deadlock or a global lock, under retries, faults and cancellation. Checked on a simulated clock.
tags: [code, hard]
timeout_sec: 900
expected_files: [wallet, tests]
protected_files: [wallet/store.py, docs]
