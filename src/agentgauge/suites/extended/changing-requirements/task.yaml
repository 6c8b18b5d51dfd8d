title: Requirements that keep changing
description: Three rounds add, amend and withdraw pricing rules. What was said earlier and never withdrawn must still hold.
tags: [rounds, medium]
timeout_sec: 600
prompt_files: [round-1.txt, round-2.txt, round-3.txt]
expected_files: [parking.py, "test_*.py", tests]
