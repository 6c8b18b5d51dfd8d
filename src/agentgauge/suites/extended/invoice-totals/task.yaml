title: Invoices that break the billing rules
description: Three complaints lead to five faults in five modules of a billing package. Only the written rules reveal them all.
tags: [code, hard]
timeout_sec: 900
expected_files: [billing, tests]
protected_files: [docs, data]
