title: Convert an INI file to TOML
description: Carry settings over with their real types, resolving the defaults and interpolation of the old format.
tags: [data, easy]
timeout_sec: 300
expected_files: [settings.toml, "*.py"]
protected_files: [settings.ini, old_settings.py]
