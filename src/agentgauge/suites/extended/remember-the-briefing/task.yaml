title: Remember a briefing that is gone
description: Facts from a note that vanishes after the first round, and corrections made in passing, are needed in the third.
tags: [rounds, medium]
timeout_sec: 300
prompt_files: [round-1.txt, round-2.txt, round-3.txt]
expected_files: [booking.json, "*.md", "*.txt"]
protected_files: [team.csv]
