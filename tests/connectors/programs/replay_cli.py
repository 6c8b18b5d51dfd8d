"""Plays back what a real agent CLI printed, and notes how it was started. The prompt names the recording."""

import json
import os
import sys
import time
from pathlib import Path

home = Path.home()
task = home / "task.yaml"
prompt = task.read_text() if task.exists() else sys.stdin.read()
number = len(list(Path().glob("start-*.json")))
start = {"args": sys.argv[1:], "env": dict(os.environ), "prompt": prompt}
Path(f"start-{number}.json").write_text(json.dumps(start))

recordings = json.loads(Path(os.environ["RECORDING"]).read_text())
played = next(rounds for name, rounds in recordings.items() if name in prompt)[number]
for event in played["events"]:
    print(json.dumps(event), flush=True)
while True:
    for name, text in played["files"].items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        with (home / name).open("a") as file:
            file.write(text)
    print(*played["stderr"], sep="\n", file=sys.stderr, flush=True)
    if played["exit_code"] is not None:
        sys.exit(played["exit_code"])
    time.sleep(0.3)
    print(json.dumps(played["events"][-1]) if played["events"] else "", flush=True)
