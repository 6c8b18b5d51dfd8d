"""What a reused copy of a server may send, and what shows work or memory of an earlier trial."""

import json

import pytest

from agentgauge.gateway.request import AgentRequest
from agentgauge.model.trace import Step
from agentgauge.trial.servers.leaks import CopyWatch, Leaks

EARLIER, ANSWER, PROMPT = "Where is my order 12", "It has shipped to Paris.", "Can I return my boots?"
POLICY = "You are the assistant of a shop."


def prompt(text, **fields):
    return Step(kind="PROMPT", content=text, **fields)


def chat(*texts):
    return "/chat/completions", {"messages": [{"role": "user", "content": text} for text in texts]}


def request(path, body):
    return AgentRequest("openai", "POST", f"/v1{path}", "", json.dumps(body).encode())


def cause(sent, steps, earlier=(EARLIER,)):
    watch = CopyWatch(leaks := Leaks())
    watch.begin(lambda: [prompt(EARLIER)], lambda: None)
    watch.see(request(*chat(*earlier)))
    watch.end(ANSWER)
    watch.begin(lambda: steps, lambda: None)
    watch.see(request(*sent))
    return leaks.cause or ""


OWN = [
    prompt(POLICY, source="system"),
    prompt(PROMPT),
    Step(kind="OUTPUT", content='{"query": "returns of shoes"}'),
    Step(kind="TOOL_CALL", tool="ask", input={"question": "Größe des Stiefels?"}, call_id="call_1"),
]


@pytest.mark.parametrize(
    "sent",
    [
        chat(POLICY, f"Question: {PROMPT}"),
        chat("Search for returns of shoes"),
        chat("You are a sub-agent.", "Größe des Stiefels?"),
        ("/responses", {"input": [{"type": "function_call_output", "call_id": "call_1", "output": "7"}]}),
        ("/embeddings", {"input": [[9906, 1917]]}),
        ("/traces/ingest", {"data": [EARLIER]}),
    ],
)
def test_a_request_that_follows_from_the_trial_is_its_own(sent):
    assert cause(sent, OWN) == ""


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (chat(POLICY, "Write the daily digest"), "quotes nothing"),
        (("/images/generations", {"prompt": "A thumbnail"}), "quotes nothing"),
        (chat(f"Memory: {EARLIER}", PROMPT), "earlier trial"),
        (chat(f"You said: {ANSWER}", PROMPT), "earlier trial"),
        (("/embeddings", {"input": EARLIER}), "after its trial"),
    ],
)
def test_any_other_is_a_sign(sent, words):
    assert words in cause(sent, OWN)


def test_an_earlier_text_proves_nothing_where_it_has_another_source():
    assert cause(chat(f"{EARLIER}3"), [prompt(f"{EARLIER}3")]) == ""
    assert cause(chat(ANSWER, EARLIER), [prompt(EARLIER)], earlier=[ANSWER, EARLIER]) == ""
    assert "earlier trial" in cause(chat(f"You said: {ANSWER}", EARLIER), [prompt(EARLIER)])


@pytest.mark.parametrize(
    ("text", "answer", "words"),
    [
        (EARLIER, "Other", "repeated prompt"),
        ("Where is order 12?", ANSWER, "earlier answer"),
        ("Hi", "Hi", ""),
    ],
)
def test_a_round_without_the_model_may_come_from_a_cache(text, answer, words):
    leaks = Leaks()
    leaks.answered([prompt(EARLIER)], [ANSWER], asked_model=True, reused=False)
    leaks.answered([prompt(text)], [answer], asked_model=False, reused=True)
    assert words in leaks.cause if words else leaks.cause is None


def http(action, url="https://pay.example/refunds"):
    fields = {"tool": "http", "call_id": "http-1", "proxy_action": action}
    return [Step(kind="TOOL_CALL", input={"url": url}, **fields), Step(kind="TOOL_RESULT", **fields)]


CALL, RESULT = (Step(kind=kind, tool="refund", call_id="c") for kind in ("TOOL_CALL", "TOOL_RESULT"))


@pytest.mark.parametrize(
    ("steps", "is_sign"),
    [
        ([CALL, *http("mock"), *http("record"), RESULT], False),
        (http("record", "https://search.example/?q=Can+I+return%20my+boots%3F"), False),
        (http("refused"), False),
        ([*http("mock"), CALL, RESULT], True),
        ([CALL, RESULT, *http("record")], True),
    ],
)
def test_a_tools_http_request_belongs_to_a_call_or_to_the_prompt(steps, is_sign):
    leaks = Leaks()
    leaks.see_calls([prompt(PROMPT), *steps])
    assert bool(leaks.cause) == is_sign
