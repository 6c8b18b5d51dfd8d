"""Shapes that servers and older libraries write. Langfuse's follow its server's source."""

import csv
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgauge.llm.prices import Prices
from agentgauge.model.errors import Problem, UsageError
from tests.recorded.samples import ANSWERS, DATA, USAGE, actions, conversations, turn, usage_of
from tests.recorded.test_libraries import assert_whole, otlp_spans, request


def observations():
    """What the server keeps of the spans that Langfuse's SDK sent."""
    for span in otlp_spans("langfuse+langchain"):
        sent = {each["key"]: each["value"].get("stringValue") for each in span["attributes"]}
        fields = {name: sent.get(f"langfuse.observation.{name}") for name in ("input", "output")}
        yield fields | {
            "id": span["spanId"],
            "traceId": span["traceId"],
            "parentObservationId": span.get("parentSpanId"),
            "type": sent["langfuse.observation.type"].upper(),
            "name": span["name"],
            "startTime": int(span["startTimeUnixNano"]) / 1e9,
            "endTime": int(span["endTimeUnixNano"]) / 1e9,
            "sessionId": sent["session.id"],
            "providedModelName": sent.get("langfuse.observation.model.name"),
            "usageDetails": json.loads(sent.get("langfuse.observation.usage_details") or "{}"),
        }


def snake(row):
    return {"".join(f"_{c.lower()}" if c.isupper() else c for c in key): value for key, value in row.items()}


@pytest.mark.parametrize("shape", ["table", "api", "download", "nested", "bucket", "csv"])
def test_langfuse_exports(tmp_path, shape):
    rows, file = list(observations()), tmp_path / ("e.csv" if shape == "csv" else "e.json")
    traces = [
        {"id": name, "timestamp": None, "bookmarked": False} for name in {row["traceId"] for row in rows}
    ]
    if shape == "csv":
        with file.open("w", newline="") as out:
            writer = csv.DictWriter(out, rows[0])
            writer.writeheader()
            writer.writerows(row | {"usageDetails": json.dumps(row["usageDetails"])} for row in rows)
    elif shape == "bucket":
        file.write_text("\n".join(json.dumps(snake(row)) for row in [*traces, *rows]))
    else:
        nested = [each | {"observations": [r for r in rows if r["traceId"] == each["id"]]} for each in traces]
        data = {
            "table": rows,
            "api": {"data": rows, "meta": {}},
            "download": {"observations": rows},
            "nested": nested,
        }
        file.write_text(json.dumps(data[shape]))
    assert_whole(conversations(file))


def test_a_trace_without_its_observations_has_an_answer_but_no_calls(tmp_path):
    row = {"id": "t", "timestamp": "2026-01-01T00:00:00Z", "bookmarked": False}
    (tmp_path / "t.json").write_text(json.dumps([row | {"input": {"question": "Hi"}, "output": "Hello"}]))
    (found,) = conversations(tmp_path).values()
    assert ([step.content for step in found.steps], found.gap) == (
        ["Hi", "Hello"],
        "the trace has no span of a model or a tool",
    )


def span(name, parent=None, at=0, **attributes):
    pairs = [
        {"key": key.replace("__", "."), "value": {"stringValue": str(v)}} for key, v in attributes.items()
    ]
    times = {
        "startTimeUnixNano": str((10 + at) * 10**9),
        "endTimeUnixNano": str((11 + at if parent else 99) * 10**9),
    }
    return {
        "traceId": "ab",
        "spanId": name,
        "parentSpanId": parent,
        "name": name,
        "attributes": pairs,
        **times,
    }


def read(tmp_path, *spans):
    (tmp_path / "t.json").write_text(json.dumps(request(list(spans))))
    return conversations(tmp_path)["ab"]


def test_the_user_asks_and_hears_what_the_outer_span_says(tmp_path):
    root = span(
        "a", openinference__span__kind="CHAIN", input__value="Refunds?", output__value="I cannot say."
    )
    listed = {
        "gen_ai.request.model": "m",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Context: 30 days. Question: Refunds?",
        "gen_ai.completion.0.content": "30 days",
    }
    tool = span(
        "c",
        "a",
        2,
        gen_ai__operation__name="execute_tool",
        gen_ai__tool__name="audit",
        gen_ai__tool__call__arguments="{}",
    )
    found = read(tmp_path, root, span("b", "a", 1, **listed), tool)
    assert [(step.kind, step.content or step.tool) for step in found.steps] == [
        ("PROMPT", "Refunds?"),
        ("PROMPT", "Context: 30 days. Question: Refunds?"),
        ("REASONING", "30 days"),
        ("TOOL_CALL", "audit"),
        ("OUTPUT", "I cannot say."),
    ]
    assert found.usages[0].incomplete


def test_content_that_a_limit_cut_is_not_an_answer(tmp_path):
    cut = '[{"role": "assistant", "parts": [{"type": "text", "content": "We will refu'
    found = read(
        tmp_path, span("a", gen_ai__operation__name="chat", gen_ai__prompt="Hi", gen_ai__output__messages=cut)
    )
    assert "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT" in str(found.fault)


def test_a_later_turn_alone_has_the_earlier_one_as_history(tmp_path):
    spans = otlp_spans("openinference+chat")
    last = max(spans, key=lambda each: each["endTimeUnixNano"])["traceId"]
    (tmp_path / "t.json").write_text(json.dumps(request([each for each in spans if each["traceId"] == last])))
    (found,) = conversations(tmp_path).values()
    assert (found.answers, actions(found.steps)) == (ANSWERS[1:], turn(8))
    assert usage_of(found)[2] == USAGE[2] / 2
    assert [step.content for step in found.steps if getattr(step, "role", "") == "user"] == [
        "Where is order 7?"
    ]


@pytest.mark.parametrize("repeats_history", [False, True])
def test_chat_records_of_one_session_are_one_conversation(tmp_path, repeats_history):
    one, two = (
        [{"role": "user", "content": f"Q{n}"}, {"role": "assistant", "content": f"A{n}"}] for n in (1, 2)
    )
    usage = {"prompt_tokens": 10, "completion_tokens": 1}
    logged = [
        {"session_id": "s", "messages": each, "usage": usage} for each in (one, one * repeats_history + two)
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, logged)))
    (tmp_path / "overlap.jsonl").write_text(json.dumps(logged[0]))
    found = conversations(tmp_path)
    assert (list(found), found["s"].answers, usage_of(found["s"])[0]) == (["s"], ["A1", "A2"], 20)


def asked(name, at, given, made, **more):
    """The span of a model request under the span `a`."""
    content = {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps([made])}
    return span(name, "a", at, gen_ai__operation__name="chat", **content, **more)


def says(role, *texts):
    return {"role": role, "parts": [{"type": "text", "content": text} for text in texts]}


def test_a_reply_in_several_parts_is_one_answer(tmp_path):
    reply = says("assistant", "You have", " ", "30 days", ".")
    found = read(tmp_path, span("a"), asked("b", 1, [says("user", "Refunds?")], reply))
    assert found.answers == ["You have 30 days."]


def test_a_reply_that_a_crash_kept_from_the_user_is_no_answer(tmp_path):
    root = span("a") | {"status": {"code": 2, "message": "KeyError"}}
    found = read(tmp_path, root, asked("b", 1, [says("user", "Refunds?")], says("assistant", "30 days")))
    assert (found.answers, found.fault.failure, str(found.fault)) == ([""], "agent_error", "KeyError")


def test_what_langsmith_records_for_a_function_that_raised_is_no_answer(tmp_path):
    failed = {"trace_id": "a", "error": "Overloaded", "outputs": {"output": None}}
    runs = [
        {"id": "a", "run_type": "chain", "inputs": {"question": "Hi"}},
        {"id": "b", "run_type": "llm", "parent_run_id": "a", "inputs": {"messages": [says("user", "Hi")]}},
    ]
    (tmp_path / "runs.json").write_text(json.dumps([run | failed for run in runs]))
    found = conversations(tmp_path)["a"]
    assert (found.answers, found.fault.failure) == ([""], "task_error")


@pytest.mark.parametrize(
    ("error", "failure"),
    [
        ("InternalServerError: Error code: 500 - {'error': 'oops'}", "task_error"),
        ("Error code: 429 - {'error': {'message': 'Slow down'}}", "task_error"),
        ("APIConnectionError: Connection error.", "task_error"),
        ("BadRequestError: Error code: 400 - the prompt has 500 messages too many", "agent_error"),
        ("APITimeoutError: Request timed out.", "agent_error"),
    ],
)
def test_an_agent_is_not_blamed_for_its_providers_outage(tmp_path, error, failure):
    failed = {"status": {"code": 2, "message": error}}
    given = {"gen_ai.input.messages": json.dumps([says("user", "Refunds?")])}
    request = span("b", "a", 1, gen_ai__operation__name="chat", **given)
    assert read(tmp_path, span("a") | failed, request | failed).fault.failure == failure


@pytest.mark.parametrize(
    ("earlier", "last", "root", "answer"),
    [
        ("It will arrive, guaranteed.", "SAFE", {}, None),
        ("It will arrive, guaranteed.", "SAFE", {"final_result": "It will arrive."}, "It will arrive."),
        ("refund policy", "You have 30 days.", {}, "You have 30 days."),
    ],
)
def test_a_verdict_on_a_reply_is_not_taken_for_the_answer(tmp_path, earlier, last, root, answer):
    first = asked("b", 1, [says("user", "Well?")], says("assistant", earlier))
    second = asked("c", 3, [says("user", f"Consider: {earlier}")], says("assistant", last))
    found = read(tmp_path, span("a", **root), first, second)
    if answer:
        assert (found.answers, found.fault) == ([answer], None)
    else:
        assert "which reply was the answer" in str(found.fault)


def test_an_embedding_that_two_libraries_traced_counts_once_and_has_a_price(tmp_path):
    fields = {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "text-embedding-3-small"}
    fields["gen_ai.usage.input_tokens"] = 1_000_000
    chat = asked("d", 2, [says("user", "Hi")], says("assistant", "Hello"), gen_ai__usage__input_tokens=1)
    (usage,) = read(tmp_path, span("a"), span("b", "a", **fields), span("c", "b", **fields), chat).usages
    assert Prices({}).priced(usage, usage.model).cost_usd == pytest.approx(0.02)


def test_lone_requests_are_joined_where_the_server_reuses_a_call_id(tmp_path):
    spans = []
    for user, question in enumerate(["Order 7?", "Order 8?", "Order 7?"]):
        call = {"type": "tool_call", "id": "call_0", "name": "get_order", "arguments": {"q": question}}
        told = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call_0", "response": "ok"}]}
        given = [says("user", question), {"role": "assistant", "parts": [call]}, told]
        spans.append(asked(f"a{user}", user, given[:1], given[1]))
        spans.append(asked(f"b{user}", 5 + user, given, says("assistant", question.upper())))
    lone = [each | {"traceId": each["spanId"], "parentSpanId": None} for each in spans]
    for each in lone:
        each["endTimeUnixNano"] = str(int(each["startTimeUnixNano"]) + 1)
    (tmp_path / "t.json").write_text(json.dumps(request(lone)))
    assert [(each.answers, actions(each.steps)) for each in conversations(tmp_path).values()] == [
        ([f"ORDER {n}?"], [("get_order", {"q": f"Order {n}?"}, "ok")]) for n in (7, 8, 7)
    ]


def test_messages_in_a_row_are_one_answer_and_a_greeting_is_none(tmp_path):
    hello, question = says("assistant", "Welcome!"), says("user", "When?")
    logged = {"a": [hello, question, says("assistant", "Today."), says("assistant", "More?")]}
    logged["b"] = [hello, question]
    (tmp_path / "t.json").write_text(json.dumps([{"id": name, "messages": m} for name, m in logged.items()]))
    found = conversations(tmp_path)
    assert found["a"].answers == ["Today.\n\nMore?"]
    assert "no reply" in str(found["b"].fault)


VALUES = st.sampled_from([None, "", "x", 0, -1, 1e300, True, [], [1], {}, {"a": []}, "[", "\ud800", [[]]])


def places(data):
    items = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for key, value in items:
        yield data, key
        yield from places(value)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(["otlp", "langfuse", "langsmith"]), st.integers(0, 10**6), VALUES)
def test_a_field_of_any_type_is_a_problem_and_never_a_crash(tmp_path_factory, kind, place, value):
    runs = gzip.decompress((DATA / "langsmith+chat/runs.jsonl.gz").read_bytes()).splitlines()[:4]
    records = {
        "otlp": lambda: [request(otlp_spans("genai+chat")[:3])],
        "langfuse": lambda: list(observations())[:4],
        "langsmith": lambda: list(map(json.loads, runs)),
    }[kind]()
    every = list(places(records))
    holder, key = every[place % len(every)]
    holder[key] = value
    file = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    file.write_text("\n".join(map(json.dumps, records)))
    try:
        found = conversations(file)
    except UsageError:
        return
    for name, each in found.items():
        assert name.isprintable()
        assert isinstance(each, Problem) or all(step.model_dump_json() for step in each.steps)
