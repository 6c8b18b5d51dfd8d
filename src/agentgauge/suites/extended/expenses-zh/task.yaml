title: 汇总季度报销 (Total a quarter's expenses)
description: In Chinese. Three spreadsheet exports with different encodings, title rows, full-width digits, resubmitted claims and renamed departments.
tags: [data, medium, chinese]
timeout_sec: 600
expected_files: [汇总.csv, "*.py"]
protected_files: [报销明细, 部门调整.md]
