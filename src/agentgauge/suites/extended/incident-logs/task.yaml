title: Reconstruct an incident from logs
description: Join rotated, overlapping logs of three services in three time formats to find the cause and the customers to refund.
tags: [data, hard]
timeout_sec: 900
expected_files: [incident.json, "*.py"]
protected_files: [logs]
