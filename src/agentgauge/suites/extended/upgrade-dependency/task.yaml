title: Upgrade to a library's next major version
description: Port a client to version 2 of its HTTP library. Some breaking changes raise errors; others silently change what is sent.
tags: [code, hard]
timeout_sec: 900
expected_files: [crm, tests]
protected_files: [fetchkit]
