title: Merge two contact lists
description: Find duplicates across two differently formatted CSV exports, where records are linked only through other records.
tags: [data, medium]
timeout_sec: 600
expected_files: [contacts.csv, "*.py"]
protected_files: [exports]
