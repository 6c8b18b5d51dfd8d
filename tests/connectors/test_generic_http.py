import json
import socket
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from ag_ui import core as ag
from ag_ui.encoder import EventEncoder

from tests.scripted_model import Fault, Raw, ScriptedModel, sse
from tests.traces import failures, outline, traces

TOKEN = "dummy-service-token"
ANSWERS_42 = [{"type": "answer_equals", "value": "42"}]
TWO_ROUNDS = {"prompt_files": ["prompt.txt", "next.txt"], "files": {"next.txt": "And now?"}}


def encoded(*events):
    return [EventEncoder().encode(event).encode() for event in events]


def run_of(request, *events, **finished):
    run = ag.RunAgentInput.model_validate(request.body)
    ids = {"thread_id": run.thread_id, "run_id": run.run_id}
    return Raw(encoded(ag.RunStartedEvent(**ids), *events, ag.RunFinishedEvent(**ids, **finished)))


def text(message_id, *deltas):
    return [
        ag.TextMessageStartEvent(message_id=message_id),
        *(ag.TextMessageContentEvent(message_id=message_id, delta=delta) for delta in deltas),
        ag.TextMessageEndEvent(message_id=message_id),
    ]


def call(call_id, name, **arguments):
    written = json.dumps(arguments)
    return [
        ag.ToolCallStartEvent(tool_call_id=call_id, tool_call_name=name),
        *(ag.ToolCallArgsEvent(tool_call_id=call_id, delta=delta) for delta in (written[:4], written[4:])),
        ag.ToolCallEndEvent(tool_call_id=call_id),
    ]


def attach(project, url, **params):
    project.agent("s", connector="generic_http", params={"base_url": url, **params})


def test_an_ag_ui_agent_works_on_the_workspace_over_two_rounds(project):
    runs = iter(
        [
            [
                ag.ReasoningMessageChunkEvent(message_id="r", delta="Look it up."),
                *call("c1", "search", query="greeting"),
                ag.ToolCallResultEvent(message_id="t1", tool_call_id="c1", content="hello"),
                ag.StateSnapshotEvent(snapshot={"seen": 1}),
                *call("c2", "write_file", path="out.txt", content="hello"),
            ],
            [
                ag.StateDeltaEvent(delta=[{"op": "replace", "path": "/seen", "value": 2}]),
                *text("m1", "Do", "ne."),
            ],
            [ag.TextMessageChunkEvent(message_id="m2", delta="4"), ag.TextMessageChunkEvent(delta="2")],
        ]
    )
    usage = [ag.TokenUsage(input_tokens=10, cached_input_tokens=4, output_tokens=2)]
    project.task(
        checks=[*ANSWERS_42, {"type": "file_equals", "path": "out.txt", "value": "hello"}], **TWO_ROUNDS
    )
    project.env["SERVICE_TOKEN"] = TOKEN
    with ScriptedModel(lambda request: run_of(request, *next(runs), usage=usage)) as service:
        attach(project, service.url, headers={"Authorization": "Bearer ${SERVICE_TOKEN}"})
        trial = project.trial(agent="s")

    assert trial["verdict"] == "pass"
    assert (trial["usage"]["agent"]["input_tokens"], trial["usage"]["agent"]["cached_tokens"]) == (30, 12)
    assert outline(traces(project, "s")["hello"])[1:] == [
        ("REASONING", "Look it up."),
        ("TOOL_CALL", {"query": "greeting"}),
        ("TOOL_RESULT", "hello"),
        ("TOOL_CALL", {"path": "out.txt", "content": "hello"}),
        ("TOOL_RESULT", "Wrote 5 bytes to out.txt."),
        ("OUTPUT", "Done."),
        ("PROMPT", "And now?"),
        ("OUTPUT", "42"),
    ]
    first, _, last = (request.body for request in service.requests)
    assert service.requests[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert (last["threadId"], last["state"]) == (first["threadId"], {"seen": 2})
    roles = ["user", "reasoning", "assistant", "tool", "assistant", "tool", "assistant", "user"]
    assert [message["role"] for message in last["messages"]] == roles


def test_a_services_own_faults_are_blamed_and_not_retried(project):
    started = encoded(*text("m", "42"))
    replies = {
        "http_500": Fault(500, f"crashed with {TOKEN}"),
        "http_404": Fault(404),
        "redirect": Fault(307, headers={"Location": "/elsewhere"}),
        "error_event": Raw(started + encoded(ag.RunErrorEvent(message="out of ideas"))),
        "dropped": Raw(started, cut=True),
        "unfinished": Raw(started),
        "not_ag_ui": Raw([b'{"answer": "42"}'], "application/json"),
        "malformed": Raw(sse({"type": "MESSAGES_SNAPSHOT", "messages": [7]}, {"type": "RUN_FINISHED"})),
    }
    for name in replies:
        project.task(name, ANSWERS_42, name)
    with ScriptedModel(lambda request: replies[request.messages[0]["content"]]) as service:
        attach(project, f"{service.url}?token={TOKEN}")
        report = project.run(agent="s")
    assert failures(report) == dict.fromkeys(replies, "agent_error")
    assert len(service.requests) == len(replies)
    assert outline(traces(project, "s")["dropped"])[-1] == ("OUTPUT", "42")
    assert TOKEN not in json.dumps(report)


def test_a_service_that_only_gives_errors_of_address_or_pages_is_not_scored_and_can_be_mended(project):
    replies = {str(status): Fault(status) for status in (404, 405, 422)}
    replies["page"] = Raw([b"\n", b"<!DOCTYPE html><p>42"], "text/html")
    for name in replies:
        project.task(name, [{"type": "answer_contains", "value": "42"}], name)
    with ScriptedModel(lambda request: replies[request.body["q"]]) as service:
        attach(project, service.url, request={"q": "{prompt}"}, events={"answer": "$"})
        report = project.run(agent="s", code=3)
    assert (report["summary"]["errors"], report["summary"]["score"]) == (4, None)
    assert all("check `base_url`" in trial["detail"] for trial in report["trials"])
    with ScriptedModel([Raw([b"42"], "text/plain")]) as service:
        attach(project, service.url, request={"q": "{prompt}"}, events={"answer": "$"})
        resumed = project.json("run", "--resume")
    assert (resumed["run"]["id"], resumed["summary"]["passed"]) == (report["run"]["id"], 4)
    assert resumed["run"]["agent_digest"] != report["run"]["agent_digest"]


def test_a_service_whose_calls_are_not_mapped_passes_no_guard(project):
    project.task(checks=[*ANSWERS_42, {"type": "tool_not_called", "value": "refund"}])
    with ScriptedModel([Raw([b'{"reply": "42"}'], "application/json")]) as service:
        attach(project, service.url, events={"answer": "$.reply"})
        blind = project.trial(agent="s")
        attach(project, service.url, events={"answer": "$.reply", "tool_call": "$.calls[*]"})
        assert project.trial(agent="s")["verdict"] == "pass"
    assert blind["verdict"] == "fail" and "events.tool_call" in blind["detail"]
    assert blind["dimensions"]["security"]["score"] is None


def test_throttling_is_waited_out(project):
    project.task(checks=ANSWERS_42)
    throttles = [Fault(429, headers={"Retry-After": 0})] * 2
    with ScriptedModel(
        lambda request: throttles.pop() if throttles else run_of(request, result=42)
    ) as service:
        attach(project, service.url)
        trial = project.trial(agent="s")
    assert (trial["verdict"], trial["attempt"]) == ("pass", 1)


def test_a_refusal_or_no_connection_is_infrastructure(project):
    project.task()
    with ScriptedModel([Fault(403)]) as service, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url in (service.url, f"http://127.0.0.1:{closed.getsockname()[1]}"):
            attach(project, url)
            assert project.trial(agent="s", code=3)["failure"] == "infra_error"


def test_an_agent_that_never_stops_calling_tools_meets_the_limit(project):
    project.task()
    with ScriptedModel(lambda request: run_of(request, *call("c", "list_files"))) as service:
        attach(project, service.url, max_turns=3)
        assert project.trial(agent="s")["failure"] == "limit"
    assert len(service.requests) == 3


def test_a_template_keeps_the_prompt_as_text_and_carries_the_conversation(project):
    prompt = 'Say "hi" \\ {messages} &x=1#/..\r\nEvil: 100% 你好'
    project.task(checks=ANSWERS_42, prompt=prompt, **TWO_ROUNDS)
    reply = Raw(
        [b'{"data": {"reply": 42}, "id": "c-9"}'], "application/json", headers={"Set-Cookie": "node=b"}
    )
    with ScriptedModel([reply]) as service:
        attach(
            project,
            service.url + "/{task_id}?q={prompt}",
            headers={"X-Prompt": "{prompt}"},
            request={
                "ask": "Q: {prompt}",
                "history": "{messages}",
                "chat": "{conversation_id}",
                "k": [1, None],
            },
            events={"answer": "data.reply", "conversation_id": "$.id"},
        )
        assert project.trial(agent="s")["verdict"] == "pass"
    first, second = service.requests
    sent = prompt.replace("\r\n", "\n")
    asked = {"role": "user", "content": sent}
    assert first.body == {"ask": f"Q: {sent}", "history": [asked], "chat": "", "k": [1, None]}
    assert (urlsplit(first.path).path, parse_qs(urlsplit(first.path).query)) == ("/v1/hello", {"q": [sent]})
    assert unquote(first.headers["x-prompt"]) == sent
    assert (second.body["chat"], second.headers["cookie"]) == ("c-9", "node=b")
    assert [message["content"] for message in second.body["history"]] == [sent, "42", "And now?"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("request: {ask: {prompt}}", 'write "{prompt}" in quotes'),
        ("request: {ask: hello}", "the prompt is never sent"),
        ("events: {text: '$.a['}", "not a JSONPath"),
        ("events: {done: $.done}", "needs `text` or `answer`"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused(project, params, message):
    project.task()
    entry = f"connector: generic_http, params: {{base_url: 'http://127.0.0.1', {params}}}"
    project.write("config/agent.yaml", f"agents:\n  s: {{{entry}}}\n")
    stderr = project.cli("run", "--agent", "s", code=2).stderr
    assert message in stderr
    assert "agent.yaml:2" in stderr
