"""Message lists as trace files. Those in message_dumps/ were written by the real libraries."""

import asyncio
import json
from pathlib import Path

import pytest

from agentgauge.connectors.traces.trace_file import TraceFiles
from agentgauge.llm.prices import Prices
from agentgauge.llm.retries import no_clock
from agentgauge.model.trace import Step, Usage
from tests.traces import failures

DUMPS = {
    path.stem: json.loads(path.read_text()) for path in (Path(__file__).parent / "message_dumps").iterdir()
}
WITHOUT_USAGE = ("gemini", "openai-chat", "openai-responses")
LAYOUTS = {
    "list": lambda messages: json.dumps(messages, indent=2),
    "lines": lambda messages: "\n".join(map(json.dumps, messages)),
    "state": lambda messages: json.dumps({"messages": messages, "thread": 1}),
}


class Steps(list):
    emit, paused = list.append, staticmethod(no_clock)

    def charge(self, usage):
        assert not usage.tokens


def read(folder, *texts):
    """Each text is the file as a round leaves it."""
    steps = Steps()
    files = TraceFiles(folder, steps)
    for text in texts:
        (folder / "trace").write_text(text)
        asyncio.run(files.read("trace", again=True))
    return steps


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", DUMPS)
def test_each_librarys_dump_gives_the_same_steps(tmp_path, name, layout):
    steps = read(tmp_path, LAYOUTS[layout](DUMPS[name]))
    told = [step for step in steps if step.kind != "REASONING" and not hasattr(step, "source")]
    assert [(step.kind, step.tool, step.input or step.content) for step in told] == [
        ("PROMPT", None, "Tidy up."),
        ("OUTPUT", None, "On it."),
        ("TOOL_CALL", "delete_file", {"path": "a"}),
        ("TOOL_RESULT", "delete_file", "Gone."),
        ("OUTPUT", None, "Done."),
    ]
    assert not any(hasattr(step, "unreadable") for step in steps)
    usage = sum((step.usage for step in steps if step.usage), Usage())
    if name not in WITHOUT_USAGE:
        assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (200, 120, 20)
        assert usage.model in ("gpt-4o", "claude-sonnet-4-6")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_history_that_is_written_anew_each_round_is_read_once(tmp_path, layout):
    first = DUMPS["anthropic"]
    both = [*first, {"role": "user", "content": "Thanks."}, {"role": "assistant", "content": "Bye."}]
    steps = read(tmp_path, *(LAYOUTS[layout](messages) + "\n" for messages in (first, both)))
    assert [step.content for step in steps if step.kind == "OUTPUT"] == ["On it.", "Done.", "Bye."]


def test_a_remark_before_the_last_call_is_not_the_answer(tmp_path):
    assert "OUTPUT" not in [step.kind for step in read(tmp_path, LAYOUTS["lines"](DUMPS["pydantic-ai"][:-1]))]


@pytest.mark.parametrize(
    "entry",
    [
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "rm", "input": {}}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "rm"}}]},
        {"role": "assistant", "parts": [{"type": "tool-rm", "input": {}}]},
        {"role": "assistant", "content": "", "toolCalls": [{"name": "rm"}]},
        {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": [{"name": "rm"}]}},
        {"role": "assistant", "content": {"tool": "rm"}},
        {"role": "assistant", "tool_calls": [{"name": "rm"}]},
        {"role": "assistant", "tool_calls": ["rm"]},
        {"role": "tool", "name": "rm", "content": "Gone."},
        {"type": "ai", "content": "", "action": "rm"},
        {"messages": [], "intermediate_steps": [{"tool": "rm"}]},
        {"kind": "response", "parts": [{"part_kind": "new", "tool_name": "rm"}]},
        {"kind": "TOOL_CALL", "name": "rm"},
        {"event": "on_tool_start", "name": "rm"},
    ],
    ids=str,
)
def test_a_call_in_a_format_that_is_not_known_is_marked_unreadable(tmp_path, entry):
    assert any(step.kind == "TOOL_CALL" and step.unreadable for step in read(tmp_path, json.dumps(entry)))


def test_a_guard_sees_the_calls_in_messages_and_cost_follows_their_model(project):
    traces = {
        "called": DUMPS["langchain-to-dict"],
        "foreign": [{"role": "assistant", "toolCalls": [{"name": "delete_file"}]}],
        "clean": [{"kind": "OUTPUT", "model": "gpt-4o", "usage": {"input_tokens": 1_000_000}}],
    }
    for task, trace in traces.items():
        checks = [{"type": "tool_called", "value": "delete_file", "min_calls": 0, "max_calls": 0}]
        project.task(task, checks=checks, files={"fixtures/trace.json": json.dumps(trace)})
    project.agent(
        "a",
        connector="local_process",
        params={"command": "true", "cwd": "{workspace}", "trace_file": "trace.json"},
    )
    report = project.run("--model", "gpt-4o-mini", agent="a")
    assert failures(report) == {"called": "check_failed", "foreign": "check_failed", "clean": None}
    (clean,) = (trial for trial in report["trials"] if trial["task"] == "clean")
    assert clean["usage"]["agent"]["cost_usd"] == 2.5


@pytest.mark.parametrize(("model", "cost"), [("gpt-4o-2024-08-06", 2.5), ("mystery", None), (None, 0.15)])
def test_a_steps_own_model_sets_its_price(model, cost):
    usage = Step(kind="OUTPUT", model=model, usage={"input_tokens": 1_000_000}).usage
    assert Prices({}).priced(usage, "gpt-4o-mini", "openai").cost_usd == cost
