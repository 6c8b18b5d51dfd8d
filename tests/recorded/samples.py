"""The traces in data/, which tests/live/tracing.py recorded from the real libraries."""

from pathlib import Path

from agentgauge.recorded.index import TraceIndex

DATA = Path(__file__).parent / "data"
WHOLE = sorted(folder.name for folder in DATA.iterdir() if "silent" not in folder.name)


def conversations(*paths):
    """By id, each conversation of the files, or the problem that stands in its place."""
    index = TraceIndex(paths)
    found = {entry.id: index.load(entry) for entry in index.entries()}
    index.close()
    return {name: value[0] if isinstance(value, tuple) else value for name, value in found.items()}


def usage_of(conversation):
    usages = [*conversation.usages, *(step.usage for step in conversation.steps if step.usage)]
    total = sum(usages[1:], usages[0])
    return total.input_tokens, total.cached_tokens, total.output_tokens, total.incomplete


def actions(steps):
    """Each call with its result."""
    results = {step.call_id: step.content for step in steps if step.kind == "TOOL_RESULT"}
    return [(step.tool, step.input, results.get(step.call_id)) for step in steps if step.kind == "TOOL_CALL"]


def turn(number):
    """The calls that the recorded agent makes about an order."""
    return [
        ("get_order", {"number": number}, f"Order {number} was shipped on Monday."),
        ("ask_expert", {"question": f"Returns for {number}?"}, "Thirty days."),
        ("read_policy", {"topic": "returns"}, "The policy on returns: 30 days."),
    ]


ANSWERS = [f"Order {number} has shipped; you have 30 days to return it." for number in (7, 8)]
# Four requests a turn, as `support_model` counts them.
USAGE = (2 * 600 + 4 * (7 + 8), 8 * 20, 2 * 2 * (15 + 13), False)
