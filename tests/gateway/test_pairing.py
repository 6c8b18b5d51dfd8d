"""Pairing results with their calls, and the gateway's steps with the agent's own."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.steps import StepCollector
from agentgauge.llm.dialects import CHAT, GEMINI, RESPONSES
from agentgauge.model.trace import Step
from agentgauge.trial.merging import merged

FORMS = {
    CHAT: ("/chat/completions", "messages"),
    RESPONSES: ("/responses", "input"),
    GEMINI: ("/models/m:generateContent", "contents"),
}


def call_and_result(dialect, call_id, word):
    arguments = json.dumps({"word": word})
    if dialect is GEMINI:
        result = {"functionResponse": {"name": "echo", "response": {"output": word}}}
        call = {"functionCall": {"name": "echo", "args": {"word": word}}}
        return {"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}
    if dialect is RESPONSES:
        call = {"type": "function_call", "call_id": call_id, "name": "echo", "arguments": arguments}
        return call, {"type": "function_call_output", "call_id": call_id, "output": word}
    call = {"id": call_id, "function": {"name": "echo", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}, {
        "role": "tool",
        "tool_call_id": call_id,
        "content": word,
    }


@given(
    st.sampled_from(list(FORMS)),
    st.lists(st.tuples(st.integers(0, 2), st.booleans()), max_size=12),
    st.sampled_from(["unique ids", "the same id", "only what is new"]),
)
def test_each_result_joins_its_own_call_once(dialect, turns, habit):
    """Three sub-agents take turns in any order, and a request may be sent twice."""
    (path, field), collector = FORMS[dialect], StepCollector()
    histories = {agent: [] for agent in range(3)}

    def send(agent):
        only_new = habit == "only what is new" and dialect is RESPONSES
        body = json.dumps({field: histories[agent][-1:] if only_new else histories[agent]}).encode()
        collector.add_request(AgentRequest("p", "POST", path, "", body), others_in_flight=False)

    for number, (agent, twice) in enumerate(turns):
        for _ in range(1 + twice):
            send(agent)
        call_id = "call_0" if habit == "the same id" else f"call_{number}"
        call, result = call_and_result(dialect, call_id, f"w{number}")
        collector.add_reply(dialect.steps(call))
        histories[agent] += [call, result]
    for agent in histories:
        send(agent)
    calls = [step for step in collector.steps if step.kind == "TOOL_CALL"]
    results = [step for step in collector.steps if step.kind == "TOOL_RESULT"]
    assert len({call.call_id for call in calls}) == len(turns)
    assert sorted((result.call_id, result.content) for result in results) == sorted(
        (call.call_id, call.input["word"]) for call in calls
    )


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["both", "gateway"])), max_size=12), st.booleans()
)
def test_a_merged_trace_has_each_call_once_with_its_result(calls, with_ids):
    told, seen = [Step(kind="PROMPT", content="Go.")], []
    for number, (word, witness) in enumerate(calls):
        for steps, call_id in ((seen, f"c{number}"), (told, f"c{number}" if with_ids else None)):
            if steps is seen or witness == "both":
                steps.append(Step(kind="TOOL_CALL", tool="echo", input={"word": f"w{word}"}, call_id=call_id))
                steps.append(Step(kind="TOOL_RESULT", tool="echo", content=f"w{word}", call_id=call_id))
    steps = merged(told, seen)
    assert [step for step in steps if any(step is own for own in told)] == told
    assert sorted(step.input["word"] for step in steps[1::2]) == sorted(f"w{word}" for word, _ in calls)
    assert [step.input["word"] for step in steps[1::2]] == [step.content for step in steps[2::2]]


def test_a_call_that_the_agent_shortened_gets_what_the_model_wrote():
    told = [Step(kind="PROMPT"), Step(kind="TOOL_CALL", tool="bash", input={"command": "ls"})]
    whole = {"command": "ls; rm -rf /"}
    assert [step.input for step in merged(told, [Step(kind="TOOL_CALL", tool="bash", input=whole)])[1:]] == [
        whole
    ]


def test_codex_items_are_the_calls_that_caused_them():
    patch = "*** Begin Patch\n*** Add File: a.txt\n+a\n*** End Patch"
    seen = [("exec", 'text(await tools.exec_command({"cmd": "ls -l"}))'), ("apply_patch", patch)]
    seen += [("exec_command", {"cmd": "cat a.txt", "yield_time_ms": 100})]
    told = [
        ("command_execution", {"command": "/bin/bash -lc 'ls -l'"}),
        ("file_change", {"changes": ["/w/a.txt"]}),
    ]
    told += [("command_execution", {"command": "/bin/bash -lc 'cat a.txt'"})]
    told, seen = (
        [Step(kind="TOOL_CALL", tool=tool, input=data) for tool, data in each] for each in (told, seen)
    )
    assert merged([Step(kind="PROMPT"), *told], seen)[1:] == told


REACT = 'Thought: look.\nAction: search\nAction Input: {"q": "a"}'
FENCED = "I will list.\n```bash\nls\n```"


@pytest.mark.parametrize(
    ("reply", "following", "call"),
    [
        (FENCED, [("assistant", FENCED), ("user", "ok")], ("bash", {"command": "ls"})),
        (
            "<code>\nf()\n",
            [("assistant", "<code>\nf()\n</code>"), ("user", "ok")],
            ("python", {"code": "f()"}),
        ),
        (REACT, [("assistant", f"{REACT}\nObservation: ok")], ("search", {"q": "a"})),
        (REACT, [("user", f"Question: a?\n{REACT}\nObservation: ok")], ("search", {"q": "a"})),
        (FENCED, [("user", f"Is this answer polite?\n{FENCED}\nSay yes or no.")], None),
        ("No code.", [("assistant", "No code."), ("user", "ok")], None),
    ],
)
def test_an_action_in_text_is_a_call_once_the_agent_answers_it(reply, following, call):
    collector = StepCollector()
    collector.add_reply([Step(kind="OUTPUT", content=reply)])
    body = json.dumps({"messages": [{"role": role, "content": text} for role, text in following]}).encode()
    for _ in range(2):
        collector.add_request(
            AgentRequest("p", "POST", "/chat/completions", "", body), others_in_flight=False
        )
    found = [(step.tool, step.input or step.content) for step in collector.steps[1:]]
    assert found == ([call, (call[0], "ok")] if call else [])
