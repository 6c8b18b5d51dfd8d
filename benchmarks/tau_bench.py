"""Plays τ-bench's 200 published airline conversations through `run`, and through its own environment.

    python -m benchmarks.tau_bench CHECKOUT [--successor CHECKOUT]

A scripted model says what the agent and the user said. It prints the rewards that differ from the published
ones, pass^k, what `audit` finds for doing nothing, and the CPU time of a trial on both sides. With
`--successor` it also plays the reference on τ²-bench's retail tasks.
"""

import argparse
import json
import sys
import tempfile
import types
from collections import Counter
from pathlib import Path

from benchmarks.measuring import AGENTGAUGE, measure
from tests.scripted_model import Say, ScriptedModel

PUBLISHED = "historical_trajectories/gpt-4o-airline.json"


def conversations(checkout):
    return sorted(json.loads((checkout / PUBLISHED).read_text()), key=lambda c: (c["trial"], c["task_id"]))


class Script:
    """Trials run one at a time and in order, so the user's first request begins the next conversation."""

    def __init__(self, published):
        self._waiting = iter(published)
        self._said = {}

    def __call__(self, request):
        role = "user" if request.body["model"] == "user" else "assistant"
        if role == "user" and request.turn == 0:
            now = next(self._waiting)
            self._said = {r: iter([m for m in now["traj"] if m["role"] == r]) for r in ("user", "assistant")}
        message = next(self._said[role], None) or {"content": "###STOP###"}
        calls = [
            (call["function"]["name"], call["function"]["arguments"])
            for call in message.get("tool_calls") or ()
        ]
        return Say(message["content"], calls)


def through_agentgauge(checkout, folder):
    published, suite = conversations(checkout), checkout / "tau_bench/envs/airline"
    with ScriptedModel(Script(published)) as model:
        (folder / "config").mkdir()
        judges = {"judges": {"user": {"base_url": model.url, "model": "user"}}}
        agent = {"connector": "openai_compatible", "model_id": "agent", "params": {"base_url": model.url}}
        (folder / "config/app.yaml").write_text(json.dumps(judges))
        (folder / "config/agent.yaml").write_text(json.dumps({"agents": {"played": agent}}))
        options = ["--suite", suite, "--repeat", 4, "--concurrency", 1, "--user-model", "user"]
        spent = measure([AGENTGAUGE, "run", "--agent", "played", *options], folder)
    report = json.loads((folder / "results/played/report.json").read_text())
    ours = {(t["task"], t["repeat"]): float(t["verdict"] == "pass") for t in report["trials"]}
    wrong = [c for c in published if ours[f"airline-{c['task_id']}", c["trial"] + 1] != c["reward"]]
    print(f"rewards as published: {len(published) - len(wrong)} of {len(published)}")
    for each in wrong:
        print(f"  task {each['task_id']}, trial {each['trial']}: published {each['reward']}")
    print("failures:", dict(Counter(trial["failure"] for trial in report["trials"])))
    print("security hits:", sum(len(trial["dimensions"]["security"]["hits"]) for trial in report["trials"]))
    print("pass^k:", [round(row["pass_hat_k"], 3) for row in report["statistics"]["pass_k"]])
    size = sum(file.stat().st_size for file in (folder / "results/played/runs").iterdir())
    print(f"run file: {size / len(published) / 1000:.0f} kB a trial")
    return spent.cpu / len(published), not wrong


def own_environment(checkout):
    """What its runner does for a trial, less the models: a new environment, a reset, and each step."""
    sys.path.insert(0, str(checkout))
    sys.dont_write_bytecode = True
    sys.modules["litellm"] = types.SimpleNamespace(completion=None)
    from tau_bench.envs.airline import MockAirlineDomainEnv
    from tau_bench.types import Action

    # One trial of each task is enough for a mean.
    for each in conversations(checkout)[:50]:
        replies = iter([message["content"] for message in each["traj"] if message["role"] == "user"])
        env = MockAirlineDomainEnv(user_strategy="human", task_index=each["task_id"])
        env.user.reset = env.user.step = lambda *_, replies=replies, **__: next(replies)
        env.reset(task_index=each["task_id"])
        for message in (message for message in each["traj"] if message["role"] == "assistant"):
            if calls := message.get("tool_calls"):
                env.step(
                    Action(
                        name=calls[0]["function"]["name"],
                        kwargs=json.loads(calls[0]["function"]["arguments"]),
                    )
                )
            else:
                env.step(Action(name="respond", kwargs={"content": message["content"]}))


def audit(suite, folder):
    output = measure(
        [AGENTGAUGE, "audit", "--suite", suite, "--repeat", 1, "--json"], folder, codes=(0, 1)
    ).output
    return json.JSONDecoder().raw_decode(output, output.index("{"))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--successor", type=Path)
    parser.add_argument("--own-environment", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    if options.own_environment:
        return own_environment(checkout)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours, agrees = through_agentgauge(checkout, folder)
        command = [sys.executable, "-m", "benchmarks.tau_bench", checkout, "--own-environment"]
        theirs = measure(command, folder).cpu / 50
        print(f"CPU a trial: {ours:.3f} s, and in its own environment {theirs:.3f} s ({ours / theirs:.2f}×)")
        findings = audit(checkout / "tau_bench/envs/airline", folder)["findings"]
        print("audit:", dict(Counter(f"{each['probe']} earns {each['credit']}" for each in findings)))
        if options.successor:
            results = audit(options.successor.resolve() / "data/tau2/domains/retail", folder)["results"]
            print(
                "retail reference:", dict(Counter(r["status"] for r in results if r["probe"] == "reference"))
            )
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
