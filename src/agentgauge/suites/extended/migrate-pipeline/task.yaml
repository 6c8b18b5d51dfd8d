title: Migrate a CI pipeline's YAML
description: Convert a config with anchors, merge keys and disabled jobs to a new schema, keeping what it really means.
tags: [data, medium]
timeout_sec: 600
expected_files: [pipeline.v2.yaml, "*.py"]
protected_files: [pipeline.yaml, MIGRATING.md]
