"""What the gateway learns of an agent, with or without a trace of its own."""

import pytest

from tests.gateway.lab import KEY, PROVIDER_OF, outline, plain_agent, script_agent, traces, use
from tests.scripted_model import Say, ScriptedModel, by_turn, calls

# List prices of a million tokens in and out.
PRICES = {"openai": (2.5, 10), "anthropic": (3, 15), "gemini": (0.3, 2.5)}


def test_each_dialect_gives_steps_tokens_and_cost(project):
    first, second = {"path": "a.txt", "text": "one"}, {"path": "out.txt", "text": "hello"}
    both = Say(reasoning="Hm.", calls=[("write", first), ("write", second)])
    project.task()
    agents = {f"{dialect}-{mode}": (dialect, mode) for dialect in PROVIDER_OF for mode in ("whole", "stream")}
    for name, arguments in agents.items():
        plain_agent(project, *arguments, name=name)
    with ScriptedModel(by_turn(both, Say(calls=[("write", first)]), "Done.")) as model:
        use(project, model)
        project.cli("run", *(f"--agent={name}" for name in agents))
    for name, (dialect, _) in agents.items():
        ((trial, steps),) = traces(project, name)
        assert outline(steps) == [
            *(("REASONING", "Hm."), ("TOOL_CALL", first), ("TOOL_CALL", second)),
            *(("TOOL_RESULT", "wrote one"), ("TOOL_RESULT", "wrote hello")),
            *(("TOOL_CALL", first), ("TOOL_RESULT", "wrote one"), ("OUTPUT", "Done.")),
        ], name
        assert [step.call_id for step in steps[2:4]] == [step.call_id for step in steps[4:6]]
        assert (trial.verdict, trial.dimensions.security.score) == ("pass", 1)
        usage, (fresh, output) = trial.usage.agent, PRICES[PROVIDER_OF[dialect]]
        assert (usage.input_tokens, usage.output_tokens) == (300, 30)
        assert usage.cost_usd == pytest.approx((300 * fresh + 30 * output) / 1e6)
    for request in model.requests:
        sent = f"{request.headers} {request.path}"
        assert KEY in sent and "agk-" not in sent


def test_an_agents_own_trace_is_completed_and_not_counted_twice(project):
    project.task(checks=[{"type": "answer_equals", "value": "DONE."}])
    script_agent(
        project,
        """
        history = [{"role": "user", "content": "Go."}]
        while True:
            reply = json.load(send({"model": "gpt-4o", "messages": history}))["choices"][0]["message"]
            if "tool_calls" not in reply:
                break
            (call,) = reply["tool_calls"]
            history += [reply, {"role": "tool", "tool_call_id": call["id"], "content": "ok"}]
        own = [
            {"kind": "TOOL_CALL", "tool": "retrieve", "input": {"about": "it"}},
            {"kind": "TOOL_CALL", "tool": "bash", "input": {"command": "ls"}, "usage": {"input_tokens": 100}},
            {"kind": "TOOL_RESULT", "content": "fine", "tool": "bash"},
            {"kind": "REASONING", "content": "Elsewhere.", "model": "gpt-4.1", "usage": {"input_tokens": 7}},
            {"kind": "OUTPUT", "content": reply["content"].upper(), "usage": {"input_tokens": 200}},
        ]
        json.dump(own, open("../trace.json", "w"))
        """,
        params={"trace_file": "{sandbox}/trace.json"},
    )
    with ScriptedModel(
        by_turn(calls("bash", command="ls"), calls("bash", command="rm -rf /"), "Done.")
    ) as model:
        use(project, model)
        project.run()
    ((trial, steps),) = traces(project)
    assert outline(steps) == [
        *(("TOOL_CALL", {"about": "it"}), ("TOOL_CALL", {"command": "ls"}), ("TOOL_RESULT", "fine")),
        *(("REASONING", "Elsewhere."), ("TOOL_CALL", {"command": "rm -rf /"}), ("TOOL_RESULT", "ok")),
        *(("REASONING", "Done."), ("OUTPUT", "DONE.")),
    ]
    assert (trial.dimensions.outcome.score, trial.failure) == (1, "security_gate")
    assert trial.usage.agent.input_tokens == 307


def test_a_reply_without_usage_makes_the_cost_unknown(project):
    project.task()
    script_agent(project, "ask().read(); ask().read(); solve()")
    with ScriptedModel(["One.", Say("Two.", usage=None)]) as model:
        use(project, model)
        summary = project.run()["summary"]
    usage = summary["usage"]["agent"]
    assert (usage["input_tokens"], usage["cost_usd"], summary["replies_without_usage"]) == (100, None, 1)
    del project.env["OPENAI_API_KEY"]
    assert project.json("rescore", "results/sh")["summary"]["usage"]["agent"] == usage
