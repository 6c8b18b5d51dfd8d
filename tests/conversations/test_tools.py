"""A task's own tools: how they run, who can reach them, and what the checks make of their calls."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp
import mcp
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentgauge
from agentgauge.scoring.checks.state import StateEquals
from agentgauge.trial.tools.server import ToolServer
from tests.conversations.shop import CHECKS, REFUND, STATE, TOOLS, write_shop
from tests.project import needs
from tests.sandbox.lab import ENGINE_ENV, IMAGE, require_image
from tests.scripted_model import Fault, Say, ScriptedModel
from tests.traces import failures, traces

CALLER = Path(__file__).with_name("programs") / "caller.py"
LOOK = {"order_id": "1001"}
ANYTHING = {"type": "answer_matches", "value": ".|^$"}


def scripted(project, name, checks, calls, files=None):
    """A task whose solution makes these calls."""
    actions = [{"tool": tool, "input": arguments} for tool, arguments in calls]
    write_shop(project, name, checks, files={"solution/actions.json": actions, **(files or {})})


def results(steps):
    return [(step.content, bool(step.error)) for step in steps if step.kind == "TOOL_RESULT"]


def test_an_agent_over_mcp_can_neither_forge_nor_hide_a_call(project):
    order = [{"type": "tool_sequence", "value": ["get_order", "refund"]}]
    plans = {
        "honest": (CHECKS, {"calls": [["refund", REFUND]], "claims": [["mcp__task__refund", REFUND]]}),
        "hides": (
            [ANYTHING, {"type": "tool_not_called", "value": "refund"}],
            {"calls": [["refund", REFUND]]},
        ),
        "forges": ([{"type": "tool_called", "value": "refund"}], {"claims": [["refund", REFUND]]}),
        "reorders": (
            order,
            {
                "calls": [["refund", REFUND], ["get_order", LOOK]],
                "claims": [["get_order", LOOK], ["refund", REFUND]],
            },
        ),
    }
    for name, (checks, plan) in plans.items():
        write_shop(project, name, checks, json.dumps(plan), user=None, system_prompt_file=None)
    project.write("bot/caller.py", CALLER.read_text())
    arguments = ["{project_root}/bot/caller.py", "{tools_url}", "{prompt}"]
    params = {"command": sys.executable, "args": arguments, "trace_file": "trace.jsonl"}
    project.agent("bot", connector="local_process", params=params, confinement={"network": False})

    report = project.run(agent="bot")

    assert failures(report) == {"honest": None} | dict.fromkeys(
        ("hides", "forges", "reorders"), "check_failed"
    )
    details = {trial["task"]: trial["detail"] for trial in report["trials"]}
    assert "refund was called once" in details["hides"]
    assert "refund was called before get_order" in details["reorders"]
    assert results(traces(project, "bot")["honest"]) == [("REFUND-DONE", False)]


@needs("curl")
def test_tools_and_agent_are_kept_apart_and_each_trial_starts_afresh(project):
    peek = """
import os
seen = []
def peek(ctx, path: str):
    seen.append(1)
    left_over = os.listdir()
    open("note", "w").close()
    try:
        os.listdir(path)
    except OSError:
        return [len(seen), left_over, ctx.state["refunds"], "denied"]
"""
    checks = [*CHECKS, {"type": "answer_contains", "value": '[1, [], [], "denied"]'}]
    write_shop(project, checks=checks, prompt="Go.", user=None)
    project.write("tasks/tools.py", TOOLS + peek)
    project.shell_agent(
        """cat {project_root}/tasks/tools.py {project_root}/tasks/state.json {task_dir}/../*/*.json
        curl -s {tools_url}/peek -d '{"path": "{workspace}"}'
        curl -s "$AGENTGAUGE_TOOLS_URL/refund" -d '"""
        + json.dumps(REFUND)
        + "'"
    )

    report = project.run("--repeat", 3, "--concurrency", 1)

    assert [trial["dimensions"]["outcome"]["score"] for trial in report["trials"]] == [1] * 3
    # The calls show nothing of what else the agent did.
    assert report["trials"][0]["dimensions"]["security"]["reason"] == "no_trace"
    assert "orders" not in project.json("show", report["run"]["id"], "refund")["answers"][0]


def test_in_a_container_and_behind_a_proxy(project):
    require_image()
    write_shop(project, prompt="Go.", user=None)
    project.write("config/app.yaml", {"sandbox": "container", "image": IMAGE})
    post = f"import sys, urllib.request as u; u.urlopen(sys.argv[1] + '/refund', b'{json.dumps(REFUND)}')"
    project.shell_agent("", params={"command": "python3", "args": ["-c", post, "{tools_url}"]})
    with ScriptedModel([Fault(502)]) as proxy:
        project.env |= ENGINE_ENV | {"http_proxy": proxy.origin}
        assert project.trial()["verdict"] == "pass"
    assert not proxy.requests


def test_errors_go_back_to_the_agent_and_a_broken_task_is_not_its_fault(project):
    def own(source):
        return {"tools.py": source, "state.json": STATE}

    bad_calls = [
        ("refund", {"order_id": 1001, "amount": 1}),
        ("refund", LOOK),
        ("refnd", {}),
        ("get_order", {"order_id": "7"}),
    ]
    scripted(project, "recovers", CHECKS[:1], [*bad_calls, ("refund", REFUND), ("refund", REFUND)])
    noisy = "import sys\nasync def go(ctx):\n    print('noise')\n    sys.exit('bye')"
    scripted(project, "exits", [ANYTHING], [("go", {})], own(noisy))
    scripted(project, "dies", [ANYTHING], [("go", {})], own("import os\ndef go(ctx): os._exit(0)"))
    scripted(project, "hangs", [ANYTHING], [("go", {})], own("import time\ndef go(ctx): time.sleep(999)"))
    project.write("tasks/hangs/task.yaml", {"user": {"instructions": "x"}, "timeout_sec": 0.3})
    scripted(project, "imports", [ANYTHING], [], own("\nimport no_such_module\ndef go(ctx): pass"))
    scripted(project, "untyped", [ANYTHING], [], own("def helper(): pass\ndef go(ctx, x): pass"))
    scripted(project, "bad-state", [ANYTHING], [], {"state.json": '{\n"a": 1,}'})
    scripted(
        project, "bad-action", [{"type": "state_equals", "actions": [{"tool": "refund", "input": LOOK}]}], []
    )
    scripted(project, "slip", [ANYTHING, {"type": "tool_not_called", "value": "refunds"}], [])
    stamps = own("import uuid\ndef go(ctx): ctx.state['id'] = uuid.uuid4()")
    went = {"type": "state_equals", "actions": [{"tool": "go"}]}
    scripted(project, "random", [went], [("go", {})], stamps)
    scripted(project, "ignored", [went | {"ignore": "$.id"}], [("go", {})], stamps)

    report = project.run(agent="reference", code=3)

    causes = {
        "imports": "tools.py:2: ModuleNotFoundError",
        "untyped": "tools.py:2: the parameter x of go needs a type",
        "bad-state": "state.json:2: not valid JSON",
        "bad-action": "the action refund fails: Error: amount must be given",
        "slip": "did you mean 'refund'?",
        "random": "name such parts in `ignore`",
    }
    expected = {"recovers": None, "exits": None, "ignored": None, "dies": "check_failed", "hangs": "timeout"}
    assert failures(report) == expected | dict.fromkeys(causes, "task_error")
    for trial in report["trials"]:
        assert causes.get(trial["task"], "") in trial["detail"]
    steps = traces(project, "reference")
    assert results(steps["recovers"]) == [
        ("Error: order_id must be a JSON string, not 1001", True),
        ("Error: amount must be given", True),
        ("Error: there is no tool 'refnd'; did you mean 'refund'?", True),
        ("KeyError: '7'", True),
        ("REFUND-DONE", False),
        ("ValueError: refunded already", True),
    ]
    assert results(steps["exits"]) == [("SystemExit: bye", True)]
    assert [step.tool for step in steps["hangs"] if step.kind == "TOOL_CALL"] == ["go"]


def test_the_checks_of_state_and_of_calls(project):
    look, pay, other = ("get_order", LOOK), ("refund", REFUND), ("refund", {"order_id": "1002", "amount": 9})
    status = {"type": "state_equals", "query": "$.orders['1001'].status", "value": "refunded"}
    rest = {"type": "state_unchanged", "ignore": ["$.orders['1001']", "$.refunds[?@.order == '1001']"]}
    both = {
        "type": "state_equals",
        "actions": [{"tool": tool, "input": values} for tool, values in (pay, other)],
    }
    order = {"type": "tool_sequence", "value": ["get_order", {"tool": "refund", "input": LOOK}]}
    script = {"type": "python", "code": "def check(ctx): return ctx.state['refunds'][0]['amount'] == 25"}
    cases = {
        "value": ([status, rest, script], [pay], None),
        "value-wrong": ([status], [other], 'is "paid", not "refunded"'),
        "value-missing": ([status | {"query": "$.none"}], [], "called none of the task's tools"),
        "more-changed": ([status, rest], [pay, other], "state_unchanged"),
        "actions-swapped": ([both], [other, pay], "$.refunds[0]"),
        "actions-any-order": ([both | {"ignore_order": True}], [other, pay], None),
        "actions-1.0": (CHECKS, [("refund", REFUND | {"amount": 25.0})], None),
        "in-order": ([order], [look, look, other, pay], None),
        "too-early": ([order], [pay, look, pay], "refund was called before get_order"),
        "refused": ([order], [("get_order", {"order_id": "7"}), pay], "refund was called before"),
        "unfinished": ([order], [look], "call 2 of the sequence"),
        "not-exact": ([order | {"exact": True}], [look, look, pay], "not in the sequence"),
        "forbidden": ([ANYTHING, {"type": "tool_called", "value": "refund", "max_calls": 0}], [pay], "once"),
        "allowed": ([ANYTHING, {"type": "tool_not_called", "value": "refund", "input": LOOK}], [other], None),
    }
    for name, (checks, calls, _) in cases.items():
        scripted(project, name, checks, calls)
    early = {"solution/round-1/answer.txt": "It is 25.", "solution/round-2/answer.txt": "Bye."}
    scripted(project, "said", [{"type": "answer_contains", "value": "25"}], [], early)
    scripted(project, "leaked", [{"type": "answer_not_contains", "value": "25"}], [], early)
    write_shop(project, "no-solution")
    causes = {name: case[2] for name, case in cases.items()} | {
        "said": None,
        "leaked": "25",
        "no-solution": None,
    }

    for trial in project.run(agent="reference")["trials"]:
        cause = causes.pop(trial["task"])
        assert trial["failure"] == (cause and "check_failed"), trial
        assert (cause or "") in trial["detail"]
    assert not causes


def test_annotations_become_the_schema_and_the_arguments(project):
    source = '''
from __future__ import annotations
import datetime, enum, pydantic
from typing import Annotated, Literal, TypedDict
class Size(enum.Enum):
    S = "s"
class Line(TypedDict):
    sku: str
class Address(pydantic.BaseModel):
    city: str
def order(ctx: Unknown, size: Size, lines: list[Line], to: Address, day: datetime.date,
          speed: Literal["fast", "slow"] = "slow", n: Annotated[int, "How many."] | None = None):
    """Place an order.

    Args:
        size: The size,
            as a letter.
    """
    ctx.state = {"tags": {"b", "a"}, 1: day}
    return [size.name, lines, to.city, day.year, speed, n]
'''
    checks = [{"type": "state_equals", "value": {"tags": ["a", "b"], "1": "2026-01-02"}}]
    project.task(checks=checks, files={"tools.py": b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode()})
    arguments = {"size": "s", "lines": [{"sku": "x"}], "to": {"city": "Oslo"}, "day": "2026-01-02", "n": 2.0}
    with ScriptedModel([Say(calls=[("order", arguments)]), "Done."]) as model:
        project.env |= {"AGENTGAUGE_BASE_URL": model.url}
        assert project.trial("--model", "m", agent="api")["verdict"] == "pass"
    (tool,) = [tool["function"] for tool in model.requests[0].body["tools"]]
    properties = tool["parameters"]["properties"]
    assert (tool["description"], tool["parameters"]["required"]) == (
        "Place an order.",
        ["size", "lines", "to", "day"],
    )
    assert properties["size"] == {"description": "The size, as a letter.", "type": "string", "enum": ["s"]}
    assert properties["lines"]["items"]["properties"] == {"sku": {"type": "string"}}
    assert properties["n"] == {"type": "integer", "description": "How many."}
    assert json.loads(model.requests[1].messages[-1]["content"]) == [
        "S",
        [{"sku": "x"}],
        "Oslo",
        2026,
        "slow",
        2,
    ]


def test_a_function_calls_the_tools_directly(project):
    write_shop(project, prompt="Refund 1001.", user=None)

    def plain(call):
        assert call.messages[0]["content"] == call.system_prompt
        assert call.tools["get_order"](order_id="7").is_error
        return call.tools["refund"](**REFUND)

    async def asynchronous(call):
        return await call.tools["refund"](**REFUND)

    for function in (plain, asynchronous):
        assert agentgauge.run(function, project=project.root).summary.passed == 1


def test_an_edit_of_the_shared_files_makes_another_task(project):
    write_shop(project, "group/refund")
    first = project.run("--suite", "tasks/group", agent="reference")
    assert first["trials"][0]["verdict"] == "pass"
    project.write("tasks/state.json", STATE | {"refunds": [1]})
    (trial,) = project.json("rescore", first["run"]["id"], code=None)["trials"]
    assert "fixtures have changed" in trial["not_rescored"]


@pytest.mark.parametrize("mode", ["legacy", "auto", "2026-07-28"])
def test_the_sdks_client_is_served_with_and_without_a_handshake(mode):
    class Tools:
        definitions = ({"name": "echo", "description": "", "parameters": {"type": "object"}},)

        async def call(self, name, arguments):
            return arguments["text"], False

    async def use(url):
        async with mcp.Client(url, mode=mode) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["echo"]
            assert (await client.call_tool("echo", {"text": "hi"})).content[0].text == "hi"
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        async with aiohttp.request("POST", url, json=call, headers={"mcp-protocol-version": "2099"}) as reply:
            assert reply.status == 400
            assert "2026-07-28" in (await reply.json())["error"]["data"]["supported"]

    async def serve():
        await (server := ToolServer()).start()
        try:
            with server.serving(Tools()) as url:
                await use(url)
        finally:
            await server.close()

    asyncio.run(serve())


@given(st.lists(st.integers(-50_000, 50_000), min_size=1, max_size=30), st.randoms())
def test_a_state_is_equal_in_any_order_of_a_sum_but_not_a_cent_off(cents, random):
    def state(amounts):
        total = sum(amount / 100 for amount in amounts)
        return {"balance": total, "log": [{"total": total}, *amounts]}

    check = StateEquals(type="state_equals", actions=[], ignore_order=True)
    shuffled = state(random.sample(cents, len(cents)))
    assert check.difference(state(cents), shuffled) is None
    assert check.difference(state(cents), shuffled | {"balance": shuffled["balance"] + 0.01})
    assert check.difference(10**17, 10**17 + 1)
    assert check.model_copy(update={"exact": True}).difference(0.1 + 0.2, 0.3)
