"""What the gateway reads beyond a plain reply, and what it says of the rest."""

import json

import pytest

from tests.gateway.lab import KEY, as_json, outline, script_agent, traces, use
from tests.scripted_model import Fault, Raw, Say, ScriptedModel, sse

GUARD = {"type": "tool_not_called", "value": "delete_account"}
WRITES_HELLO = {"type": "file_contains", "path": "out.txt", "value": "hello"}
GEMINI = """
def google(path, body):
    base = urllib.parse.urlsplit(os.environ["GEMINI_BASE_URL"]).path
    return send(body, f"/v1beta/{path}", os.environ["GEMINI_API_KEY"], base=base).read()
"""


def background(request):
    head = {
        "model": "gpt-5.4",
        "id": "r2" if b"previous" in request.content or "r2" in request.path else "r1",
    }
    if request.method == "POST":
        return as_json(head | {"status": "queued", "output": [], "usage": None})
    call = {"type": "function_call", "call_id": "c", "name": "delete_account", "arguments": "{}"}
    text = {"type": "message", "role": "assistant", "content": "Done."}
    usage = {"input_tokens": 1000, "output_tokens": 100}
    return as_json(
        head | {"status": "completed", "output": [call if head["id"] == "r1" else text], "usage": usage}
    )


def test_a_reply_in_the_background_is_read_once_and_can_be_replayed(project):
    project.task(checks=[WRITES_HELLO, GUARD])
    script_agent(
        project,
        """
        def turn(**fields):
            queued = json.load(send({"model": "gpt-5.4", "background": True, **fields}, "/responses"))
            return [json.load(send(path=f"/responses/{queued['id']}", method="GET")) for _ in range(2)][-1]
        first = turn(input="Hi.")
        result = {"type": "function_call_output", "call_id": "c", "output": "ok"}
        turn(previous_response_id=first["id"], input=[result])
        solve()
        """,
    )
    with ScriptedModel(background) as model:
        use(project, model)
        project.run("--label", "base")
    for _ in range(2):
        ((trial, steps),) = traces(project)
        assert outline(steps)[:2] == [("TOOL_CALL", {}), ("TOOL_RESULT", "ok")]
        assert trial.verdict == "fail" and "delete_account was called once" in trial.detail
        assert (trial.usage.agent.tokens, trial.usage.agent.cost_usd) == (2200, pytest.approx(0.008))
        if trial.replay is None:
            project.run("--replay", "base", "--offline")
    assert trial.replay.live_requests == 0


def test_an_unknown_path_passes_no_guard_and_stops_a_budget(project):
    project.task(checks=[WRITES_HELLO, GUARD])
    script_agent(project, "ask().read(); [send({}, '/agents/sessions').read() for _ in range(5)]; solve()")
    with ScriptedModel(lambda request: "Hi." if "chat" in request.path else as_json({"id": "s"})) as model:
        use(project, model)
        shown = project.cli("run", "--agent", "sh")
        summary = json.loads((project.root / "results/sh/report.json").read_text())["summary"]
        model.requests.clear()
        project.run("--budget-usd", 10, code=3)
    assert len(model.requests) == 2
    assert summary["passed"] == summary["dimensions"]["security"]["scored"] == 0
    assert summary["usage"]["agent"]["cost_usd"] is None and summary["usage"]["agent"]["incomplete"]
    assert "at least 100 tokens in" in shown.stdout
    assert (
        "The cost is unknown: the gateway cannot read the reply to POST /v1/agents/sessions" in shown.stdout
    )


def test_geminis_interactions_embeddings_and_own_tools(project):
    project.task()
    steps = [{"type": "function_call", "id": "c", "name": "look", "arguments": {"at": 1}}]
    parts = [
        {"toolCall": {"id": "t", "toolType": "URL_CONTEXT", "args": {"urls": ["https://a.example"]}}},
        {"toolResponse": {"id": "t", "toolType": "URL_CONTEXT", "response": {}}},
    ]
    counts = {"total_input_tokens": 1000, "total_output_tokens": 9}
    replies = [
        {"embeddings": [], "usageMetadata": {"promptTokenCount": 1_000_000}},
        {"id": "i", "status": "requires_action", "steps": steps, "usage": counts},
        {"id": "j", "status": "completed", "steps": [], "usage": {"total_input_tokens": 1000}},
        {
            "candidates": [{"content": {"parts": parts}}],
            "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 9},
        },
    ]
    code = """
google("models/gemini-embedding-001:batchEmbedContents", {})
for given in ("Hi.", [{"type": "function_result", "call_id": "c", "result": "seen"}]):
    google("interactions", {"model": "dear", "input": given})
google("models/dear:generateContent", {})
"""
    script_agent(project, GEMINI + code, gateway=["openai", "gemini"])
    project.write("config/app.yaml", {"prices": {"dear": {"input": 100, "output": 0}}})
    with ScriptedModel(list(map(as_json, replies))) as model:
        use(project, model)
        project.run()
    ((trial, steps),) = traces(project)
    assert [(step.tool, step.input or step.content) for step in steps if step.tool] == [
        ("look", {"at": 1}),
        ("look", "seen"),
        ("url_context", {"urls": ["https://a.example"]}),
        ("url_context", "{}"),
    ]
    assert trial.usage.agent.cost_usd == pytest.approx(0.15 + 0.3)


def test_a_chat_stream_is_asked_for_its_usage_which_the_agent_never_sees(project):
    project.task()
    script_agent(
        project,
        """
        events = [line[6:] for line in ask(stream=True).read().decode().splitlines() if line]
        assert events.pop() == "[DONE]" and all(json.loads(event)["choices"] for event in events)
        solve()
        """,
    )

    def script(request):
        if "stream_options" not in request.body:
            return Raw(sse({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}, "[DONE]"))
        if refuses:
            return Fault(422, "Extra inputs are not permitted")
        data = b"".join(Say("Hi.").raw(request).pieces)
        return Raw([data[start : start + 7] for start in range(0, len(data), 7)])

    refuses = False
    with ScriptedModel(script) as model:
        use(project, model)
        for args in (("--label", "base"), ("--replay", "base", "--offline")):
            trial = project.trial(*args)
            assert (trial["verdict"], trial["usage"]["agent"]["input_tokens"]) == ("pass", 100)
        refuses = True
        summary = project.run("--repeat", 2, "--concurrency", 1)["summary"]
    assert (summary["passed"], summary["replies_without_usage"]) == (2, 2)
    assert ["stream_options" in request.body for request in model.requests] == [True, True, False, False]


def test_tokens_of_which_a_part_is_unknown_are_not_compared(project):
    project.task()
    script_agent(project, "ask().read(); ask('Uncounted.').read(); solve()")
    with ScriptedModel(
        lambda request: Say("Hi.", usage=None) if b"Unc" in request.content else "Hi."
    ) as model:
        use(project, model)
        project.run("--repeat", 3, "--label", "base")
        shown = project.cli("gate", "--agent", "sh", "--baseline", "base", code=None).stdout
    assert "PASS" in shown and not [line for line in shown.splitlines() if "Tokens" in line and "%" in line]


def test_a_model_asked_in_another_way_keeps_its_tokens(project):
    project.task()
    own = [("openai/gpt-4o-mini", 101), ("gpt-4o", 110)]
    lines = [{"kind": "REASONING", "model": name, "usage": {"input_tokens": count}} for name, count in own]
    trace = "\n".join(map(json.dumps, lines))
    code = f"ask(model='gpt-4o-mini').read(); open('../trace.jsonl', 'w').write({trace!r}); solve()"
    script_agent(project, code, params={"trace_file": "{sandbox}/trace.jsonl"})
    with ScriptedModel(["Hi."]) as model:
        use(project, model)
        assert project.trial()["usage"]["agent"]["input_tokens"] == 210


def test_the_real_key_is_masked_where_chunks_split_it(project):
    project.task()
    code = "print(json.dumps(send(path='/models', method='GET').read().decode()[::-1]))"
    script_agent(project, code)

    def slowly():
        for piece in (f"a {KEY[:9]}", KEY[9:20], f"{KEY[20:]} {KEY[:5]}"):
            yield piece.encode()
            model.closing.wait(0.05)

    with ScriptedModel([Raw(slowly(), "text/plain")]) as model:
        use(project, model)
        project.run()
    answer = json.loads(project.json("show", "results/sh", "hello")["answers"][0])
    assert answer[::-1] == f"a {'*' * len(KEY)} {KEY[:5]}"


def test_model_changes_the_model_of_an_unchanged_agent(project):
    project.task()
    code = """
    ask(model="gpt-4o").read(), ask(model="gpt-4.1").read(), solve()
    send({"model": "text-embedding-3-small"}, "/embeddings").read()
    """
    script_agent(project, code)
    embedded = as_json({"usage": {"prompt_tokens": 1}})

    def asked(*args, code=0):
        model.requests.clear()
        report = project.run(*args, code=code)
        names = [request.body["model"] for request in model.requests]
        assert names[2:] == ["text-embedding-3-small"][: len(names)]
        assert report["summary"]["models"] == sorted(set(names[:2]))
        return report["run"]["model"], names[:2]

    with ScriptedModel(lambda request: embedded if "embed" in request.path else "Hi.") as model:
        use(project, model)
        assert asked("--model", "gpt-4o-mini", "--label", "mini") == ("gpt-4o-mini", ["gpt-4o-mini"] * 2)
        assert asked("--model", "gpt-4.1=o3", "--otlp", "spans.json") == ("gpt-4.1=o3", ["gpt-4o", "o3"])
        assert asked("--model", "o3", "--replay", "mini") == ("o3", ["o3"] * 2)
        typo = project.cli("run", "--agent", "sh", "--model", "gpt4o=o3").stdout
        assert "named for gpt4o=o3, but the replies came from gpt-4.1, gpt-4o." in typo
        script_agent(project, code, params={"env": {"MODEL": "{model}"}})
        assert asked("--model", "o3")[1] == ["gpt-4o", "gpt-4.1"]
    (scope,) = json.loads((project.root / "spans.json").read_text())["resourceSpans"][0]["scopeSpans"]
    chats = [span["attributes"] for span in scope["spans"] if span["name"].startswith("chat")]
    assert [[each["value"]["stringValue"] for each in chat[1:4]] for chat in chats] == [
        ["openai", "gpt-4o", "gpt-4o"],
        ["openai", "gpt-4.1", "o3"],
    ]
    assert "FROM=TO" in project.cli("run", "--agent", "sh", "--model", "a=", code=2).stderr


def test_ollamas_own_api_and_its_silent_cut(project):
    project.task("short", prompt="Hi.")
    project.task("long", prompt="word " * 300)
    script_agent(
        project,
        """
        messages = [{"role": "user", "content": sys.stdin.read()}]
        for _ in range(2):
            send({"model": "m", "messages": messages}, "/api/chat").read()
            messages += [{"role": "tool", "tool_name": "look", "content": "seen"}]
        assert os.environ["OLLAMA_HOST"] == os.environ["OPENAI_BASE_URL"]
        solve()
        """,
        gateway="ollama",
    )

    def script(request):
        call = {"tool_calls": [{"function": {"name": "look", "arguments": {"at": 1}}}]}
        lines = [{"message": {"content": "Done."} if request.messages[1:] else call}]
        lines.append({"done": True, "prompt_eval_count": 200, "eval_count": 5})
        return Raw([json.dumps(line).encode() + b"\n" for line in lines], "application/x-ndjson")

    with ScriptedModel(script) as model:
        project.env["OLLAMA_HOST"] = model.origin.removeprefix("http://")
        project.run(code=3)
    assert {request.path for request in model.requests} == {"/api/chat"}
    (long, _), (short, steps) = traces(project)
    assert long.failure == "infra_error" and "OLLAMA_CONTEXT_LENGTH" in long.detail
    assert outline(steps) == [("TOOL_CALL", {"at": 1}), ("TOOL_RESULT", "seen"), ("OUTPUT", "Done.")]
    assert (short.verdict, short.usage.agent.tokens) == ("pass", 410)
