title: 同事同时改了文件 (A teammate changed the files)
description: In Chinese. After a rename, a teammate's work lands under the old names. Rewriting the files from memory loses it.
tags: [rounds, medium, chinese]
timeout_sec: 600
prompt_files: [round-1.txt, round-2.txt]
expected_files: [locales, templates, "*.py"]
