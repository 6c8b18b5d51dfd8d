"""How often `explain` finds planted causes, invents one, and finds the decisive step.

python -m benchmarks.explain [causes | search | forks]

`causes` reads synthetic traces, `search` simulates forks, and `forks` runs the command on a scripted model.
"""

import random
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks import travel_agent
from tests.explain.synthetic import invents_a_cause, searched, share_assigned
from tests.project import Project
from tests.scripted_model import ScriptedModel, calls

_TOOLS = 'def note(ctx, key: str, value: str):\n    """Keep a value."""\n    ctx.state[key] = value\n'


def causes():
    agent, seeds = (travel_agent.trial, travel_agent.CAUSES), range(1000, 1100)
    for tasks, repeats in ((30, 10), (100, 3), (5, 60), (300, 1)):
        share = fmean(share_assigned(seed, tasks, repeats, *agent) for seed in seeds)
        invented = fmean(invents_a_cause(seed, tasks, repeats, *agent) for seed in seeds)
        yield f"{tasks} x {repeats}: {share:.1%} rightly assigned; noise has a cause in {invented:.0%}"


def _figures(name, found):
    right = fmean(truth == answer for truth, answer, _ in found)
    wrong = fmean(isinstance(answer, int) and answer != truth for truth, answer, _ in found)
    cost = fmean(cost for *_, cost in found)
    return (
        f"{name}: of {len(found)}, {right:.1%} right, {wrong:.1%} a wrong step; {cost:.1f} trials' requests"
    )


def search():
    for shape in ("one step", "one step, hard task", "never passes", "slow decline", "luck of the tools"):
        yield _figures(shape, [searched(seed, shape) for seed in range(1000, 2000)])


def _forked(seed):
    """The model slips at one request, unseen until the last call. That may also go wrong, or mend it."""
    rng = random.Random(seed)
    requests = rng.randint(10, 30)
    slip, slips, stumbles, mends = rng.randint(1, requests - 2), 1.0, 0.0, 0.0

    def script(request):
        if request.turn + 1 == slip:
            return calls("note", key="plan", value="rash" if rng.random() < slips else "careful")
        if request.turn + 2 == requests:
            is_right = rng.random() < (mends if b"rash" in request.content else 1 - stumbles)
            return calls("note", key="result", value="right" if is_right else "wrong")
        return "Done." if request.turn + 1 == requests else calls("note", key="log", value=str(request.turn))

    with tempfile.TemporaryDirectory() as folder, ScriptedModel(script) as model:
        project = Project(Path(folder) / "project")
        check = {"type": "state_equals", "query": "$.result", "value": "right"}
        project.task("plan", [check], "Plan it.", {"tools.py": _TOOLS, "state.json": {}})
        params = {"base_url": model.url, "max_turns": 40}
        project.agent("sh", connector="openai_compatible", model_id="gpt-4o", params=params)
        project.run()
        slips, stumbles, mends = rng.uniform(0.1, 0.4), rng.uniform(0, 0.15), rng.uniform(0, 0.05)
        found = project.json("explain", "sh", "plan", "--find-step", code=None)
        assert found["requests"] == requests and found["live_requests"] == len(model.requests) - requests
    return slip, found["decisive_request"], found["live_requests"] / requests


def forks():
    yield _figures("scripted model", [_forked(seed) for seed in range(1000, 1040)])


if __name__ == "__main__":
    for part in (causes, search, forks):
        for line in part() if sys.argv[1:] in ([], [part.__name__]) else ():
            print(line, flush=True)
