"""A replayed gate of 80 tasks on one LangGraph agent, as a FastAPI service and as a program started for
each trial: `python -m benchmarks.services`, after tests/live/install-services.sh."""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.measuring import AGENTGAUGE, REPOSITORY, measure
from tests.scripted_model import ScriptedModel
from tests.servers.lab import PARAMS, orders, shop_model

TASKS = 80
PROGRAMS = REPOSITORY / ".cache/services/python/bin"
ROOT = {"cwd": "{project_root}"}
AGENTS = {
    "service": {
        "connector": "generic_http",
        "server": {"command": f"{PROGRAMS}/uvicorn", "args": ["app:app", "--port", "{port}"], **ROOT},
        "params": PARAMS,
    },
    "program": {
        "connector": "local_process",
        "params": {"command": f"{PROGRAMS}/python", "args": ["shop.py", "{prompt}"], **ROOT},
    },
}


def main():
    with tempfile.TemporaryDirectory() as temporary, ScriptedModel(shop_model) as model:
        root = Path(shutil.copytree(REPOSITORY / "tests/live/services/fastapi", f"{temporary}/shop"))
        (root / "config").mkdir()
        shared = {"gateway": {"base_url": model.url}, "confinement": {"network": False}}
        agents = {name: entry | shared for name, entry in AGENTS.items()}
        (root / "config/agent.yaml").write_text(json.dumps({"agents": agents}))
        (root / "questions.csv").write_text(
            "question,expected\n" + "".join(f"{each},shipped\n" for each in orders(TASKS))
        )
        gates = {}
        for name in agents:
            chosen = ["--agent", name, "--suite", "questions.csv"]
            measure([AGENTGAUGE, "run", *chosen, "--label", f"{name}-before"], root)
            model.requests.clear()
            gate = [AGENTGAUGE, "gate", *chosen, "--baseline", f"{name}-before", "--replay", "--offline"]
            gates[name] = taken = measure(gate, root)
            assert not model.requests
            print(f"{name}: {taken[0]:.1f} s, {taken[1]:.1f} CPU s", flush=True)
        wall, cpu = (gates["program"][place] / gates["service"][place] for place in (0, 1))
        print(f"The service is {wall:.1f} times faster, and takes {cpu:.1f} times less CPU.")


if __name__ == "__main__":
    main()
