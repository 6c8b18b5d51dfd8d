"""One trial of an agent in a repository of 100,000 files: `python -m benchmarks.large_project`.

Every file is searched for answers and keys on the first run, and only the changed ones on the next.
"""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import AGENTGAUGE, measure
from benchmarks.workloads import PROCESS, write_project

FILES = 100_000
RUN = ["run", "--fail-under", 100]


def compare(root):
    write_project(root, PROCESS, tasks=1)
    (root / "agent.sh").write_text("printf hello > out.txt")
    params = {"command": "sh", "args": ["{project_root}/agent.sh"], "cwd": "{workspace}"}
    agents = {"agents": {"bench": {"connector": "local_process", "params": params}}}
    (root / "config/agent.yaml").write_text(json.dumps(agents))
    print(f"{'without the files':24}{measure([AGENTGAUGE, '-C', root, *RUN], root.parent)}", flush=True)
    for number in range(FILES):
        file = root / f"src/{number % 50}/{number // 50 % 100}/{number}.py"
        if number < 5000:
            file.parent.mkdir(parents=True)
        file.write_text(f"def value_{number}(items):\n    return sorted(items)[{number}]\n" * 40)
    time.sleep(2)  # a file that has just changed is searched again
    print(f"{'grep -r':24}{measure(['grep', '-rc', 'value', root], root.parent)}", flush=True)
    for title in ("first run", "next run"):
        print(f"{title:24}{measure([AGENTGAUGE, '-C', root, *RUN], root.parent)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        compare(Path(home, "project"))
