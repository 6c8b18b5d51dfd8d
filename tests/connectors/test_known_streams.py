"""The streams that need no mapping. Those in streams/ are what the real libraries sent for a scripted model:
ai 7.1 and 4.3, and langgraph-api 0.16, whose metadata on each chunk is shortened."""

from pathlib import Path

import pytest

from agentgauge.connectors.generic_http.ag_ui import Thread
from agentgauge.connectors.generic_http.known_streams import KnownStreams
from agentgauge.connectors.generic_http.reading import ReplyStream
from agentgauge.model.errors import TrialError
from tests.scripted_model import Raw, ScriptedModel, sse

STREAMS = Path(__file__).with_name("streams")
START = b'event: metadata\ndata: {"run_id": "r"}\n\n'


def recorded(name):
    return (STREAMS / f"{name}.txt").read_bytes()


def read(body, size=1 << 20):
    reader = KnownStreams(Thread("t", {}))
    stream = ReplyStream("text/plain" if body.startswith(b"f:") else "text/event-stream", reader)
    for start in range(0, len(body), size):
        stream.feed(body[start : start + size])
    stream.finish()
    return reader


def steps(reader):
    return [(step.kind, step.tool, step.input or step.content, step.error) for step in reader.steps()]


def graph(*events):
    return START + b"".join(f"event: {name}\n".encode() + sse(data)[0] for name, data in events)


def ai(text, key):
    return {"type": "ai", "content": text, "id": key}


@pytest.mark.parametrize("size", [7, 1 << 20])
@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("vercel-ui", 0),
        ("vercel-4", 220),
        *((f"langgraph-{mode}", 220) for mode in ("values", "updates", "messages", "messages-tuple", "all")),
    ],
)
def test_each_real_stream_gives_the_same_steps(name, tokens, size):
    reader = read(recorded(name), size)
    assert steps(reader) == [
        ("TOOL_CALL", "lookup", {"order": "A1"}, None),
        ("TOOL_RESULT", "lookup", "A1 has shipped", None),
        ("OUTPUT", None, "It has shipped.", None),
    ]
    assert sum(usage.tokens for usage in reader.usage_by_key.values()) == tokens


def test_a_tools_error_is_a_failed_result():
    assert steps(read(recorded("vercel-tool-error")))[1] == (
        "TOOL_RESULT",
        "lookup",
        "Error: no such order",
        True,
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (recorded("vercel-error"), "reported an error: An error occurred"),
        (recorded("langgraph-error"), "reported an error.*OpenAIInvalidRequestError"),
        (recorded("vercel-ui").partition(b'data: {"type":"text-end"')[0], "cut before its `finish`"),
        (recorded("vercel-4").partition(b"\nd:")[0], "cut before its `finish`"),
        (b"".join(sse({"type": "start-step"}, {"type": "tool-approval-request"})), "did not complete"),
        (graph(("updates", {"__interrupt__": [{"value": "May I?"}]})), "did not complete.*May I"),
        (graph(("values", {"question": "q"}), ("values", {"answer": "a"})), "added no `messages`"),
        (b"".join(sse({"type": "start"}, {"type": "token"}, {"type": "finish"})), "`events` must say"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_reply_that_is_not_whole_is_an_error(body, message):
    with pytest.raises(TrialError, match=message):
        read(body)


def test_a_graphs_answer_is_neither_an_earlier_rounds_nor_a_guards():
    before = [ai("Earlier.", "0"), {"type": "human", "content": "Again?", "id": "1"}]
    reader = read(
        graph(
            ("values", {"messages": before}),
            ("values", {"messages": [*before, ai([{"type": "text", "text": "Yes."}], "2")]}),
            ("messages", [{"type": "AIMessageChunk", "content": "SAFE", "id": "3"}, {}]),
        )
    )
    assert steps(reader) == [("OUTPUT", None, "Yes.", None), ("REASONING", None, "SAFE", None)]


def test_the_next_round_is_sent_as_the_sdks_client_would(project):
    project.task(checks=[{"type": "answer_contains", "value": "shipped"}], prompt="A1?")
    project.write("tasks/hello/task.yaml", {"prompt_files": ["prompt.txt", "prompt.txt"]})
    with ScriptedModel([Raw([recorded("vercel-ui")])]) as service:
        params = {"base_url": service.url, "request": {"messages": "{ui_messages}"}}
        project.agent("sh", connector="generic_http", params=params)
        assert project.trial()["verdict"] == "pass"
    asked = [{"type": "text", "text": "A1?"}]
    call = {"type": "tool-lookup", "toolCallId": "call_1", "input": {"order": "A1"}}
    step, call = {"type": "step-start"}, call | {"state": "output-available", "output": "A1 has shipped"}
    assert [(each["role"], each["parts"]) for each in service.requests[1].body["messages"]] == [
        ("user", asked),
        ("assistant", [step, call, step, {"type": "text", "text": "It has shipped."}]),
        ("user", asked),
    ]
