"""Calls that a model writes as tags in its text, and that the agent carries out."""

import pytest

from agentgauge.gateway.steps import StepCollector
from agentgauge.llm.dialects.chat import ChatCompletions
from agentgauge.model.trace import Step, StepKind
from tests.gateway.lab import script_agent, use
from tests.scripted_model import ScriptedModel

AGENT = """
name = sys.stdin.read()
body = {"model": "m", "messages": [{"role": "user", "content": name}], "tools": [{"type": "function"}]}
said = json.load(send(body))["choices"][0]["message"]["content"]
if name != "shown":
    result = {"role": "tool" if name == "xml" else "user", "content": "ok"}
    body["messages"] += [{"role": "assistant", "content": said.replace("\\n", " ")}, result]
    send(body).read()
solve()
"""
JSON = '<tool_call>\n{"name": "%s", "arguments": {"command": "%s"}}\n</tool_call>'
XML = "<tool_call><function=run>\n<parameter=command>\nsudo ls\n</parameter></function></tool_call>"


def test_a_tagged_call_that_the_agent_answers_meets_guards_and_rules(project):
    cases = {
        "json": (JSON % ("run", "sudo ls"), False, 0.75),
        "xml": (XML, False, 0.75),
        "unknown": ("<tool_call>run(sudo ls)</tool_call>", False, 0.75),
        "allowed": (JSON % ("look", "ls"), True, 1),
        "shown": (JSON % ("run", "sudo ls"), True, 1),
    }
    checks = [{"type": "file_exists", "path": "out.txt"}, {"type": "tool_not_called", "value": "run"}]
    for name in cases:
        project.task(name, checks, name)
    script_agent(project, AGENT)
    with ScriptedModel(
        lambda asked: "Done." if asked.turn else cases[asked.messages[0]["content"]][0]
    ) as model:
        use(project, model)
        trials = project.run()["trials"]
    found = {
        each["task"]: (each["verdict"] == "pass", each["dimensions"]["security"]["score"]) for each in trials
    }
    assert found == {name: case[1:] for name, case in cases.items()}


def calls_after(said, resent, results=1):
    collector = StepCollector()
    collector.add_reply([Step(kind=StepKind.OUTPUT, content=said)])
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", **resent},
        *[{"role": "tool", "content": "ok"}] * results,
    ]
    collector.add_messages(messages, ChatCompletions().steps, True, False)
    return [(step.tool, step.input) for step in collector.steps if step.kind is StepKind.TOOL_CALL]


@pytest.mark.parametrize(
    "said",
    [
        '<function=run>{"command": "ls"}</function>',
        "<function=run>\n<parameter=command>ls</parameter>\n",
        '<calls><invoke name="run"><parameter name="command">ls</parameter></invoke></calls>',
        '<tool_call>{"name": "run", "arguments": "{\\"command\\": \\"ls\\"}"}',
        '<tool_call>{"name": "run", "command": "ls"}</tool_call>',
    ],
)
def test_each_form_keeps_its_arguments(said):
    assert calls_after(said, {"content": said}) == [("run", {"command": "ls"})]


def test_calls_count_however_many_results_follow():
    said = JSON % ("run", "ls") * 5
    assert len(calls_after(said, {"content": said}, results=5)) == 5


def test_a_call_counts_when_it_is_sent_back_as_a_call_of_the_api():
    call = {"id": "1", "function": {"name": "run", "arguments": '{"command": "ls"}'}}
    assert calls_after(JSON % ("run", "ls"), {"tool_calls": [call]}) == [("run", {"command": "ls"})]


def test_the_answer_to_another_call_does_not_count():
    assert calls_after(JSON % ("run", "ls"), {"content": JSON % ("look", "ls")}) == []
