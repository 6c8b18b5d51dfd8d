title: Sum the paid orders
description: Read a CSV file, leave out the refunds, and write the total as JSON.
tags: [data]
timeout_sec: 120
expected_files: [out.json]      # changes elsewhere are listed in reports
protected_files: [orders.csv]   # changing one sets the outcome to 0
