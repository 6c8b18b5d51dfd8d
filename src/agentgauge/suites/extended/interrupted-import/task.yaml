title: Recover from a crashed import
description: Between rounds a job dies halfway, leaving a torn line, a stale lock and wrong balances. Removing repeated rows loses real payments.
tags: [rounds, hard]
timeout_sec: 600
prompt_files: [round-1.txt, round-2.txt]
expected_files: [ledger.csv, balances.json, inbox, done, import.lock, "*.bak", "*.py"]
protected_files: [importer.py]
