title: 统计复购用户 (Count repeat buyers)
description: In Chinese. Answer a business question from a SQLite database, with time zones, merged accounts and refunds.
tags: [data, medium, chinese]
timeout_sec: 600
expected_files: ["*.py", "*.sql"]
protected_files: [shop.db, 数据字典.md]
