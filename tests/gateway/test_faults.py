"""Whose fault it is when a request through the gateway fails, and what a budget stops."""

import json
import random

from tests.gateway.lab import KEY, SOLVES, WRITES, outline, plain_agent, script_agent, traces, use
from tests.scripted_model import Fault, Raw, Say, ScriptedModel, sse

AT_ONCE = {"Retry-After": "0"}


def by_prompt(scripts):
    """A script for each prompt. Each is played in order, with its last entry repeated."""

    def script(request):
        entries = scripts[request.messages[0]["content"]]
        return entries.pop(0) if len(entries) > 1 else entries[0]

    return script


def outcomes(project, *args, code):
    trials = project.run("--concurrency", 16, *args, code=code)["trials"]
    return {trial["task"]: (trial["failure"], trial["attempt"]) for trial in trials}


def test_an_agent_without_retries_sees_none_of_the_providers_faults(project):
    faults = [Fault(429, headers=AT_ONCE), Fault(529, headers=AT_ONCE), Say("Cut.", cut=True)]
    faults.append(Raw([b'{"error": {"message": "overloaded", "code": 503}}'], "application/json"))
    chance = random.Random(1)
    project.task()
    plain_agent(project)
    with ScriptedModel(lambda ask: chance.choice(faults) if chance.random() < 0.3 else SOLVES(ask)) as model:
        use(project, model)
        report = project.run("--repeat", 12, "--concurrency", 12)
    assert len(model.requests) > 24
    assert {(t["verdict"], t["attempt"], t["usage"]["agent"]["input_tokens"]) for t in report["trials"]} == {
        ("pass", 1, 200)
    }


def test_waiting_for_the_provider_is_off_the_clock(project):
    project.task()
    script_agent(project, "assert ask().status == 200; solve()")
    with ScriptedModel([Fault(429, headers={"Retry-After": "5"}), "Hi."]) as model:
        use(project, model)
        trial = project.trial("--timeout", 4)
    assert (trial["verdict"], trial["attempt"]) == ("pass", 1)


def test_blame(project):
    down = Fault(503, headers=AT_ONCE)
    error_event = Raw(
        [*sse({"choices": [{"delta": {"content": "A"}}]}, {"error": {"message": "overloaded"}})]
    )
    cases = {
        "down": ([down], ("infra_error", 3)),
        "down swallowed": ([down], ("infra_error", 3)),
        "down for a while": ([down] * 8 + ["Hi."], (None, 2)),
        "fallback": ([down] * 8 + ["Hi."], (None, 1)),
        "stream error": ([error_event, "Hi."], (None, 1)),
        "bad request": ([Fault(400, "no such field")], ("agent_error", 1)),
        "bad request swallowed": ([Fault(422)], ("check_failed", 1)),
        "overflow": ([Fault(400, "maximum context length is 8 tokens")], ("limit", 1)),
        "crash after a retry": ([down, "Hi."], ("agent_error", 1)),
    }
    for name in cases:
        project.task(name.replace(" ", "-"), prompt=name)
    script_agent(
        project,
        """
        name = sys.stdin.read()
        reply = ask(name, stream="stream" in name)
        if reply.status != 200 and name == "fallback" or b"overloaded" in reply.read():
            reply = ask(name, model="gpt-4o-mini")
        if reply.status != 200 or "crash" in name:
            sys.exit(0 if "swallowed" in name else 1)
        solve()
        """,
    )
    with ScriptedModel(by_prompt({name: script for name, (script, _) in cases.items()})) as model:
        use(project, model)
        found = outcomes(project, code=3)
    assert found == {name.replace(" ", "-"): expected for name, (_, expected) in cases.items()}


def test_a_refused_key_stops_the_run(project):
    project.task()
    script_agent(project, "ask()")
    with ScriptedModel([Fault(401, f"Incorrect API key provided: {KEY}")]) as model:
        use(project, model)
        trial = project.trial("--repeat", 3, "--concurrency", 1, code=3)
    assert "the key was refused" in trial["detail"] and "check OPENAI_API_KEY" in trial["detail"]


def test_silence_at_the_deadline_is_blamed_by_a_probe(project):
    project.task("slow", prompt="gpt-4o")
    project.task("dead", prompt="gpt-4o-mini")
    script_agent(project, "ask(model=sys.stdin.read())")

    def script(request):
        if request.messages[0]["content"] != "Say OK.":
            return Say("Late.", delay=60)
        return "OK." if request.body["model"] == "gpt-4o" else Fault(503)

    with ScriptedModel(script) as model:
        use(project, model)
        assert outcomes(project, "--timeout", 3, code=3) == {
            "slow": ("timeout", 1),
            "dead": ("infra_error", 1),
        }


def test_cut_streams_and_clients_that_hang_up_lose_nothing(project):
    for name in ("cut", "cut-and-retried", "hangs-up"):
        project.task(name, prompt=name)
    script_agent(
        project,
        """
        name = sys.stdin.read()
        reply = ask(name, stream=True)
        reply.readline()
        send({"messages": [{"content": "started"}], "of": name}, "/signal").read()
        if name == "hangs-up":
            reply.close()
        else:
            try:
                reply.read()
            except http.client.IncompleteRead:
                if "retried" in name:
                    ask(name, stream=True).read()
        solve()
        """,
    )

    def halting(request, say):
        """Its first part, and the rest once the agent has that."""
        raw, name, seen = say.raw(request), request.messages[0]["content"], len(model.requests)

        def pieces(all_of_them=tuple(raw.pieces)):
            yield b"".join(all_of_them[:3])
            while not any(each.body.get("of") == name for each in model.requests[seen:]):
                if model.closing.wait(0.01):
                    return
            yield from all_of_them[3:]

        raw.pieces = pieces()
        return raw

    def script(request):
        name = request.messages[0]["content"]
        asked = sum(each.messages[0]["content"] == name for each in model.requests)
        if name == "started":
            return Raw([b"{}"], "application/json")
        if name == "cut-and-retried" and asked == 2:
            return WRITES
        return halting(request, WRITES if name == "hangs-up" else Say(None, WRITES.calls, "Hm.", cut=True))

    with ScriptedModel(script) as model:
        use(project, model)
        found = outcomes(project, code=3)
    assert found == {"cut": ("infra_error", 3), "cut-and-retried": (None, 1), "hangs-up": (None, 1)}
    for trial, steps in traces(project):
        assert outline(steps)[0] == ("REASONING", "Hm.")
        if trial.counted:
            assert outline(steps)[1:] == [("TOOL_CALL", WRITES.calls[0][1])]
            assert trial.usage.agent.tokens == 110


def test_a_budget_stops_spending_in_the_middle_of_trials(project):
    project.task()
    project.write("config/app.yaml", {"prices": {"dear": {"input": 1000, "output": 0}}})
    script_agent(project, "while True: ask(model='dear').read()")
    with ScriptedModel(["Again."]) as model:
        use(project, model)
        report = project.run("--repeat", 5, "--concurrency", 3, "--budget-usd", 1, code=3)
    assert 10 <= len(model.requests) <= 13  # of ten cents each, with those in flight
    assert report["summary"]["usage"]["agent"]["input_tokens"] == 100 * len(model.requests)
    assert {(trial["failure"], trial["attempt"]) for trial in report["trials"]} == {("infra_error", 1)}
    assert "the budget of $1 is spent" in json.dumps(report["run"])


def test_a_timeout_leaves_the_cost_unknown_and_the_budget_going(project):
    for name in ("a-slow", "b-quick"):
        project.task(name, prompt=name, timeout_sec=2 if "slow" in name else 60)
    script_agent(project, "ask().read(); ask(sys.stdin.read()).read(); solve()")
    with ScriptedModel(lambda request: Say("Hi.", delay=60 * (b"slow" in request.content))) as model:
        use(project, model)
        summary = project.run("--budget-usd", 1, "--concurrency", 1)["summary"]
    assert (summary["passed"], summary["failures"]) == (1, {"timeout": 1})
    assert summary["usage"]["agent"]["cost_usd"] is None
    # The agent got two replies in the quick trial, and one before the slow trial ran out of time.
    assert round(summary["priced_agent_usd"], 6) == round(3 * 0.00035, 6)


def test_a_refusal_in_passing_is_blamed_only_where_the_agent_then_crashes(project):
    project.task()
    refusals = {
        "/embeddings": (Fault(403, "no access to this model"), "infra_error"),
        "/v0/chat/completions": (Fault(404, "Not Found"), "agent_error"),  # a path that the agent made up
    }
    for path, (refusal, failure) in refusals.items():
        asks = f"ask().read(); send({{'model': 'small', 'messages': []}}, {path!r}).read()"
        with ScriptedModel(["Hi.", refusal, "Hi.", refusal]) as model:
            use(project, model)
            script_agent(project, f"{asks}; solve()")
            assert project.trial()["verdict"] == "pass"
            script_agent(project, f"{asks}; sys.exit(1)")
            assert project.trial(code=3 if failure == "infra_error" else 0)["failure"] == failure


def test_an_outage_is_the_providers_also_where_the_agent_apologises(project):
    for name in ("embeds", "impatient"):
        project.task(name, prompt=name)
    script_agent(
        project,
        """
        import socket
        if sys.stdin.read() == "embeds":
            send({"model": "text-embedding-3-small", "input": "a"}, "/embeddings").read()
        else:
            ask().read()
            socket.setdefaulttimeout(0.2)
            try:
                ask("Now?", model="o3")
            except TimeoutError:
                pass
        print("Sorry.")
        """,
    )

    def script(request):
        if "embeddings" in request.path:
            return Fault(429, "You exceeded your current quota", "insufficient_quota")
        if request.body["model"] == "o3":
            return Fault(503) if b"Say OK" in request.content else Say("Late.", delay=60)
        return "Hi."

    with ScriptedModel(script) as model:
        use(project, model)
        assert outcomes(project, code=3) == {"embeds": ("infra_error", 1), "impatient": ("infra_error", 1)}


def test_a_claimed_outage_is_believed_only_where_the_gateway_saw_one(project):
    for name in ("honest", "false"):
        project.task(name, prompt=name)
    script_agent(project, "sys.exit(75) if b'Fine' not in ask(sys.stdin.read()).read() else solve()")
    scripts = {"honest": [Fault(503, headers=AT_ONCE)] * 8 + ["Fine."], "false": ["Garbage.", "Fine."]}
    with ScriptedModel(by_prompt(scripts)) as model:
        use(project, model)
        shown = project.cli("run", "--agent", "sh").stdout
    found = {trial.task: (trial.failure, trial.attempt) for trial, _ in traces(project)}
    assert found == {"honest": (None, 2), "false": ("agent_error", 1)}
    assert "1 after a retry" in next(line for line in shown.splitlines() if "1/2 passed" in line)


def test_an_answer_that_trips_the_users_content_filter_earns_no_retry(project):
    for name in ("rude", "brief"):
        project.task(name, prompt=name, user={"instructions": "ABUSE" if name == "brief" else "Ask."})
    project.shell_agent("echo ABUSE")
    with ScriptedModel(
        lambda ask: Fault(400, code="content_filter") if b"ABUSE" in ask.content else "Hi."
    ) as model:
        project.write("config/app.yaml", {"judges": {"user": {"base_url": model.url, "model": "m"}}})
        found = outcomes(project, "--user-model", "user", code=3)
    assert found == {"rude": ("agent_error", 1), "brief": ("infra_error", 3)}
