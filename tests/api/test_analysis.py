"""`score`, `explain_run` and `find_step` in Python."""

import itertools
import json

import pytest

import agentgauge
from tests.explain.test_find_step import slips_at_request_4
from tests.gateway.lab import plain_agent, use


def conversation(n):
    is_broken = n % 3 == 0
    call = {"id": f"c{n}", "type": "function", "function": {"name": "get_order", "arguments": "{}"}}
    return [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{n}", "content": "Error: timed out" if is_broken else "sent"},
        {"role": "assistant", "content": "Sorry." if is_broken else "It has shipped."},
    ]


def test_conversations_are_scored_and_explained_as_by_the_commands(project):
    lines = (json.dumps({"id": "order", "messages": conversation(n)}) for n in range(30))
    project.write("chats.jsonl", "\n".join(lines))
    project.write("checks.json", {"checks": [{"type": "answer_contains", "value": "shipped"}]})
    seen, here = [], {"project": project.root}
    result = agentgauge.score("chats.jsonl", checks="checks.json", name="shop", on_trial=seen.append, **here)
    assert (result.summary.passed, len(seen), result.report.exists()) == (20, 30, True)
    assert agentgauge.score(resume=True, **here).path == result.path

    found = agentgauge.explain_run(result, **here)
    assert [(cause.title, cause.count) for cause in found.causes] == [("get_order returned an error", 10)]
    assert json.loads(found.model_dump_json()) == project.json("explain", "shop")


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ([], {}, "name the files"),
        (["gone.json"], {}, "gone.json does not exist"),
        (["."], {"repeat": 2}, "no option `repeat`"),
        (["."], {"sample": 0}, "at least 1"),
    ],
)
def test_score_refuses(project, files, options, cause):
    with pytest.raises(agentgauge.UsageError, match=cause):
        agentgauge.score(*files, project=project.root, **options)


def test_a_search_keeps_to_its_budget(project, monkeypatch):
    project.task()
    plain_agent(project)
    with slips_at_request_4(itertools.repeat(True)) as model:
        use(project, model)
        project.run()
        for name, value in project.env.items():
            monkeypatch.setenv(name, value)
        found = agentgauge.find_step("sh", "hello", budget_usd=0.005, project=project.root)
    assert found.result == "undecided" and 0 < found.live_requests == len(model.requests) - 9
