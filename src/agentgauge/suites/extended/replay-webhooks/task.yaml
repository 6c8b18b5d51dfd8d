title: Rebuild state from webhook deliveries
description: Replay JSON events that arrive twice, out of order and in two envelopes, with merge-patch semantics.
tags: [data, medium]
timeout_sec: 600
expected_files: [subscriptions.json, "*.py"]
protected_files: [deliveries.jsonl, WEBHOOKS.md]
