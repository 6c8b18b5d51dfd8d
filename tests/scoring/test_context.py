"""`context_contains` and `answer_grounded` read what the model was really given."""

import json

from tests.gateway.lab import script_agent, use
from tests.scripted_model import ScriptedModel

INVENTED = "Refunds take ninety-nine days in all."
AGENT = r"""
def say(*messages, **more):
    reply = json.load(send({"model": "gpt-4o", "messages": list(messages), **more}))
    return reply["choices"][0]["message"]["content"]

asked = {"role": "user", "content": "Context: Returns are\nfree. Question: Refunds?\nIs postage included?"}
call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
found = {"role": "tool", "tool_call_id": "1", "content": json.dumps(['退货 takes "30 days"'])}
answer = say(asked, {"role": "assistant", "tool_calls": [call]}, found)
say({"role": "user", "content": "Is this polite? " + answer})
print(answer)
"""


def test_the_context_is_neither_the_prompt_nor_the_models_own_words(project):
    wanted = {
        "in-the-prompt": "Returns are free",
        "in-a-result": '退货 takes "30 days"',
        "the-question": "postage included",
        "its-own-answer": "ninety-nine days",
        "recall": ["Returns are free", "Exchanges cost 5", "30 days", "3 days"],
    }
    checks = [
        {"id": name, "type": "context_contains", "value": v, "partial": True} for name, v in wanted.items()
    ]
    project.task(checks=[*checks, {"type": "answer_grounded"}], prompt="Refunds?\nIs postage included?")
    script_agent(project, AGENT)
    verdict = json.dumps({"reason": "ninety-nine days is unsupported", "passed": False})
    with ScriptedModel([INVENTED]) as model, ScriptedModel([verdict]) as judge:
        use(project, model)
        project.write(
            "config/app.yaml", {"rubric": False, "judges": {"j": {"base_url": judge.url, "model": "j"}}}
        )
        first = project.trial("--judge", "j")["dimensions"]["outcome"]["checks"]
        again = project.json("rescore", "results/sh", "--judge", "j")["trials"][0]["dimensions"]["outcome"][
            "checks"
        ]
    assert [check["credit"] for check in first] == [1, 1, 0, 0, 0.5, 0]
    assert "only in the user's prompt" in first[2]["detail"]
    assert again == first
    shown = judge.requests[0].messages[-1]["content"]
    assert "Returns are" in shown and shown.count(INVENTED) == 1


def test_without_a_trace_the_context_is_unknown(project):
    project.task(checks=[{"type": "context_contains", "value": "hello"}], prompt="Say hello.")
    project.shell_agent("echo hello")
    assert "what the model was given cannot be seen" in project.trial()["detail"]
