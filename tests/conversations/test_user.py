"""The simulated user, and what an agent is told before its first prompt."""

import json

import pytest

from tests.conversations.shop import (
    BRIEF,
    CLOSING,
    NUMBER,
    OPENER,
    POLICY,
    QUESTION,
    clerk,
    customer,
    set_user,
    write_shop,
)
from tests.scripted_model import Fault, ScriptedModel
from tests.traces import outline, traces

SAYS_HELLO = [{"type": "answer_contains", "value": "hello"}]
HISTORY = [
    {"role": "user", "content": "Where is 1002?"},
    {"role": "tool", "tool": "get_order", "input": {"order_id": "1002"}, "content": "TOOL-SECRET"},
    {"role": "assistant", "content": "On its way."},
]


def model_agent(project, model, **params):
    project.agent(
        "bot", connector="openai_compatible", model_id="clerk", params={"base_url": model.url, **params}
    )


def test_a_conversation_is_played_counted_apart_replayed_and_rescored(project):
    write_shop(project)
    with ScriptedModel(clerk) as agent, ScriptedModel(customer) as user:
        model_agent(project, agent)
        flags = set_user(project, user, prices={"customer": {"input": 1000, "output": 0}})
        report = project.run(*flags, agent="bot")
        steps = traces(project, "bot")["refund"]
        replayed = project.run(*flags, "--replay", report["run"]["id"], "--offline", agent="bot")
        set_user(project, user, "another")
        gate = project.cli("gate", "--agent", "bot", "--baseline", report["run"]["id"], *flags, code=3)

    assert report["trials"][0]["verdict"] == replayed["trials"][0]["verdict"] == "pass"
    assert outline(steps) == [
        ("PROMPT", POLICY),
        ("PROMPT", OPENER),
        ("OUTPUT", QUESTION),
        ("PROMPT", NUMBER),
        ("TOOL_CALL", {"order_id": "1001", "amount": 25}),
        ("TOOL_RESULT", "REFUND-DONE"),
        ("OUTPUT", CLOSING),
    ]
    first = agent.requests[0].body
    assert first["messages"][0] == {"role": "system", "content": POLICY}
    assert [tool["function"]["name"] for tool in first["tools"]] == ["get_order", "refund"]
    to_agent, to_user = (b"".join(r.content for r in side.requests).decode() for side in (agent, user))
    assert BRIEF in to_user
    assert not any(word in to_agent for word in (BRIEF, "STOP"))
    assert not any(word in to_user for word in (POLICY, "REFUND-DONE", "order_id"))
    usage = report["summary"]["usage"]
    assert [usage[side]["input_tokens"] for side in ("agent", "user", "judge")] == [300, 300, 0]
    assert usage["user"]["cost_usd"] == pytest.approx(0.3)
    assert replayed["summary"]["replay"]["replayed_requests"] == 6
    assert "The model that plays the user changed" in gate.stdout

    checks = [{"type": "state_equals", "query": "$.refunds[0].amount", "value": 20}]
    project.write("tasks/refund/ground_truth.json", {"checks": checks})
    again = project.json("rescore", report["run"]["id"])
    assert "$.refunds[0].amount is 25, not 20" in again["trials"][0]["detail"]
    assert again["summary"]["usage"]["user"] == usage["user"]
    shown = project.cli("show", report["run"]["id"], "refund").stdout
    assert '@@ $.orders[\'1001\'].status\n  -"paid"\n  +"refunded"' in shown
    assert "$.refunds[0]" in (project.root / "results/bot/report.html").read_text()


def test_how_a_conversation_ends_and_whose_fault_that_is(project):
    replies = {
        "chatty": "$HOME {workspace}",
        "mute": " ",
        "leaves": "###STOP###",
        "refused": Fault(400, "content policy"),
    }
    for name in replies:
        project.task(name, SAYS_HELLO, user={"instructions": f"BE-{name}", "max_turns": 3})
    (project.root / "tasks/leaves/prompt.txt").unlink()
    project.task("verbose", SAYS_HELLO, "LONG", user={"instructions": "overflow"})
    script = 'echo hello; test "$0" != LONG || seq 4000'
    project.shell_agent(script, params={"args": ["-c", script, "{prompt}"]})

    def user(request):
        said = request.content.decode()
        if "overflow" in said:
            too_long = Fault(400, "maximum context length is 99 tokens", "context_length_exceeded")
            return too_long if len(said) > 5000 else "###STOP###"
        return next(reply for name, reply in replies.items() if f"BE-{name}" in said)

    assert "pass --user-model" in project.cli("run", "--agent", "sh", code=2).stderr
    with ScriptedModel(user) as model:
        # Without --user-model, the judge's model plays the user.
        set_user(project, model, rubric=False)
        trials = {each["task"]: each for each in project.run("--judge", "customer", code=3)["trials"]}

    failures = {name: trial["failure"] for name, trial in trials.items()}
    assert failures == {"chatty": None, "verbose": None} | dict.fromkeys(
        ("mute", "leaves", "refused"), "infra_error"
    )
    assert "the simulated user failed" in trials["mute"]["detail"]
    said = [step.content for step in traces(project, "sh")["chatty"]]
    assert said == ["Write hello to out.txt.", "hello", *["$HOME {workspace}", "hello"] * 2]


def test_a_message_beside_the_stop_word_is_asked_for_again_and_then_delivered(project):
    second_tries = {"corrects": "Yes.", "insists": "Yes. ###STOP###", "leaves": "###STOP###"}
    for name in second_tries:
        project.task(name, SAYS_HELLO, "Hi.", user={"instructions": f"BE-{name}"})
    project.shell_agent("echo hello")

    def user(request):
        said = request.content.decode()
        if request.turn > 1:
            assert "BE-insists" not in said
            return "**###STOP###**"
        again = next(reply for name, reply in second_tries.items() if f"BE-{name}" in said)
        return again if "<draft>" in said else "Yes. ###STOP###"

    with ScriptedModel(user) as model:
        project.run(*set_user(project, model))
    heard = {
        name: [step.content for step in steps if step.kind == "PROMPT"]
        for name, steps in traces(project, "sh").items()
    }
    assert heard == {"corrects": ["Hi.", "Yes."], "insists": ["Hi.", "Yes."], "leaves": ["Hi."]}


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic"])
def test_earlier_turns_reach_a_model_as_its_own_messages(project, dialect):
    checks = [*SAYS_HELLO, {"type": "tool_not_called", "value": "get_order"}]
    write_shop(project, checks=checks, prompt="And now?", user=None, history=HISTORY)
    with ScriptedModel(["hello"]) as model:
        model_agent(project, model, dialect=dialect, system_prompt="Be brief.")
        assert project.trial(agent="bot")["verdict"] == "pass"
    (request,) = model.requests
    assert f"Be brief.\\n\\n{POLICY}" in request.content.decode()
    asked, call, result, answer, prompt = request.messages[-5:]
    assert (asked["content"], answer["content"]) == ("Where is 1002?", "On its way.")
    assert all("call00001" in json.dumps(message) for message in (call, result))
    assert "TOOL-SECRET" in json.dumps(result)
    assert "And now?" in json.dumps(prompt)


def test_a_program_gets_the_opening_before_its_prompt_unless_it_asks_for_it(project):
    write_shop(project, checks=SAYS_HELLO, prompt="hello", user=None, history=HISTORY)
    for name in ("prompt", "messages"):
        project.agent(name, connector="local_process", params={"command": "cat", "stdin": f"{{{name}}}"})
    project.cli("run", "--agent", "prompt", "--agent", "messages")

    text, listing = (traces(project, name)["refund"][-1].content for name in ("prompt", "messages"))
    assert text.index(POLICY) < text.index("Where is 1002?") < text.index("TOOL-SECRET") < text.index("hello")
    spoken = [turn for turn in HISTORY if turn["role"] != "tool"]
    assert json.loads(listing) == [
        {"role": "system", "content": POLICY},
        *spoken,
        {"role": "user", "content": "hello"},
    ]
