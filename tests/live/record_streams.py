"""Records what the real CLIs print, for the quick tests of the presets.

Run it by name, after a CLI has changed: pytest tests/live/record_streams.py
"""

import json

import pytest

from tests.live.agent_clis import PRESETS, offline, point_at, two_round_task  # noqa: F401
from tests.live.dialects import two_rounds
from tests.project import REPOSITORY
from tests.scripted_model import Fault, ScriptedModel

RECORDINGS = REPOSITORY / "tests" / "connectors" / "data"
PROGRAMS = dict(zip(PRESETS, ("claude", "codex", "gemini", "qwen", "opencode", "mini"), strict=True))
SCRIPTS = {"two-rounds": two_rounds, "401": [Fault(401)], "500": [Fault(500)]}
TEE = """#!/bin/bash
n=1; [ -e "$HOME/1.stdout" ] && n=2
{program} "$@" > >(tee "$HOME/$n.stdout") 2> >(tee "$HOME/$n.stderr" >&2)
code=$?; echo $code > "$HOME/$n.exit"; sleep 0.5; exit $code
"""


def short(event):
    """Without the lists of tools and the stack traces, which are long and not read."""
    if event.get("subtype") == "init":
        return {key: event[key] for key in ("type", "subtype", "session_id")}
    event.get("extra", {}).pop("traceback", None)
    return event


def round_of(home, number):
    def lines(name):
        return (home / name).read_text().splitlines() if (home / name).exists() else []

    telling = ("Attempt ", "Retrying ", "stream error", "[OPENAI_ERROR]")
    files = {
        str(log.relative_to(home)): "".join(f"{line}\n" for line in lines(log) if telling[-1] in line)
        for log in home.glob(".qwen/debug/*.txt")
    }
    if trajectory := lines(f"trajectory-{number}.json"):
        messages = json.loads("".join(trajectory))["messages"][2:]
        files[f"trajectory-{number}.json"] = json.dumps({"messages": list(map(short, messages))})
    return {
        "events": [short(json.loads(line)) for line in lines(f"{number}.stdout") if line.startswith("{")],
        "stderr": [line for line in lines(f"{number}.stderr") if any(word in line for word in telling)],
        "files": {name: text for name, text in files.items() if text},
        "exit_code": next(map(int, lines(f"{number}.exit")), None),  # None where it had to be stopped
    }


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("preset", PRESETS)
def test_record(project, preset):
    two_round_task(project)
    tee = project.write("bin/tee-cli", TEE.format(program=PROGRAMS[preset]))
    tee.chmod(0o755)
    project.agent(preset, connector=preset, params={"command": str(tee), "outage_sec": 1})
    recorded = {}
    for name, script in SCRIPTS.items():
        with ScriptedModel(script) as model:
            point_at(project, preset, model.origin)
            trial = project.trial("--keep", agent=preset, code=0 if script is two_rounds else 3)
        home = project.root / trial["kept_at"] / "home"
        rounds = [round_of(home, number) for number in ((1, 2) if script is two_rounds else (1,))]
        recorded[name] = json.loads(json.dumps(rounds).replace(str(home.parent), "/sandbox"))
    RECORDINGS.mkdir(exist_ok=True)
    (RECORDINGS / f"{preset}.json").write_text(json.dumps(recorded, indent=1) + "\n")
