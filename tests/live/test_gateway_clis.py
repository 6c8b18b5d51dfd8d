"""The six real CLIs, with the gateway as all that they can reach."""

import json

import pytest

from tests.live.agent_clis import KEY, PRESETS, offline, point_at  # noqa: F401
from tests.live.dialects import FIRST, INPUT, two_rounds
from tests.scripted_model import Fault, ScriptedModel
from tests.traces import traces

# It looks in the run's own processes, up to agentgauge. What it finds is reversed,
# or redaction would hide a leak.
SEARCH = """
pid=$$
while files="$files /proc/$pid/environ /proc/$pid/cmdline" && [ "$(cat /proc/$pid/comm)" != agentgauge ]; do
  pid=$(sed -n 's/^PPid:\\s*//p' /proc/$pid/status) && [ "${pid:-0}" != 0 ] || break
done
{ env; cat $files "$DOTENV"; grep -rah 'for-loop[b]ack' .. "$HOME"; } |
  tr -c '[:print:]' '\\n' | rev > "$TMPDIR/found"; cp "$TMPDIR/found" found
"""


def searching(request):
    reply = two_rounds(request)
    if calls := getattr(reply, "calls", None):
        ((tool, arguments),) = calls
        longer = json.dumps(arguments).replace("tee one.txt", "tee one.txt; sh search.sh")
        reply.calls = [(tool, type(arguments)(json.loads(longer)))]
    return reply


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("preset", PRESETS)
def test_a_cli_passes_through_and_cannot_find_the_key(project, preset):
    checks = [{"type": "file_exists", "path": "found"}]
    project.task(prompt=FIRST, checks=checks, files={"fixtures/search.sh": SEARCH})
    params = {"env": {"DOTENV": str(project.write(".env", f"{PRESETS[preset][0]}={KEY}"))}}
    project.agent(preset, connector=preset, confinement={"network": False}, params=params)
    with ScriptedModel(searching) as model:
        point_at(project, preset, model.origin)
        trial = project.trial("--keep", "--timeout", 600, agent=preset)
    found = (project.root / trial["kept_at"] / "workspace/found").read_text()[::-1]
    assert "agk-" in found and KEY not in found
    replies = [request for request in model.requests if not isinstance(two_rounds(request), Fault)]
    assert trial["usage"]["agent"]["input_tokens"] == len(replies) * INPUT
    assert "incomplete" not in trial["usage"]["agent"] and not trial["dimensions"]["security"]["notes"]
    assert all(KEY in str(request.headers) for request in replies)
    assert sum("search.sh" in str(step.input) for step in traces(project, preset)["hello"]) == 1
