import json

from tests.traces import outline, traces

CALLS = [{"tool_call_id": name, "function_name": "ls", "arguments": {"path": name}} for name in "ab"]
STEPS = [
    {"source": "user", "message": "First."},
    {
        "source": "agent",
        "timestamp": "2026-01-01T00:00:00+00:00",
        "reasoning_content": "Hm.",
        "message": "Looking.",
        "tool_calls": CALLS,
        "observation": {"results": [{"source_call_id": name, "content": f"in {name}"} for name in "ba"]},
        "metrics": {"prompt_tokens": 100, "completion_tokens": 10, "cached_tokens": 30},
    },
    {"source": "agent", "message": [{"type": "text", "text": "42"}]},
]
OUTLINE = [
    ("PROMPT", "First."),
    ("REASONING", "Hm."),
    ("OUTPUT", "Looking."),
    ("TOOL_CALL", {"path": "a"}),
    ("TOOL_CALL", {"path": "b"}),
    ("TOOL_RESULT", "in b"),
    ("TOOL_RESULT", "in a"),
    ("OUTPUT", "42"),
]


def atif(steps=STEPS, **fields):
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    return {
        "schema_version": "ATIF-v1.8",
        "agent": {"name": "a", "version": "1"},
        "steps": numbered,
        **fields,
    }


def play(project, files):
    """Each task's agent hands in the given files, one a round."""
    for task, rounds in files.items():
        names = ["prompt.txt", "next.txt"][: len(rounds)]
        fixtures = {f"fixtures/{number}": content for number, content in enumerate(rounds, 1)}
        checks = [{"type": "answer_equals", "value": "42"}]
        project.task(task, checks, "First.", fixtures | {"next.txt": "Second."}, prompt_files=names)
    project.shell_agent("cp {round} ../trace.json; echo 42", params={"trace_file": "{sandbox}/trace.json"})
    trials = {trial["task"]: trial for trial in project.run()["trials"]}
    assert {trial["verdict"] for trial in trials.values()} == {"pass"}
    return {task: trial["usage"]["agent"] for task, trial in trials.items()}


def export(project, task):
    return json.loads(project.cli("show", "results/sh", task, "--atif").stdout)


def test_atif_as_a_trace_file(project):
    later = [*STEPS, {"source": "user", "message": "Second."}, *STEPS[1:]]
    totals = {"total_prompt_tokens": 150, "total_completion_tokens": 10, "total_cost_usd": 0.5}
    doubled = {name: 2 * value for name, value in totals.items()}
    helper = atif([STEPS[1], {"source": "agent", "message": "Not the answer."}])
    usage = play(
        project,
        {
            "indented": [atif()],
            "one-line": [json.dumps(atif())],
            "totals": [atif(final_metrics=totals)],
            "growing": [atif(), atif(later)],
            "growing-totals": [atif(final_metrics=totals), atif(later, final_metrics=doubled)],
            "subagent": [atif(subagent_trajectories=[helper])],
        },
    )
    steps = traces(project, "sh")
    assert [outline(steps[task]) for task in ("indented", "one-line", "totals")] == [OUTLINE] * 3
    assert outline(steps["growing"]) == [*OUTLINE, ("PROMPT", "Second."), *OUTLINE[1:]]
    assert sum(step.kind == "TOOL_CALL" for step in steps["subagent"]) == 4
    assert {task: (spent["input_tokens"], spent["cost_usd"]) for task, spent in usage.items()} == {
        "indented": (100, None),
        "one-line": (100, None),
        "totals": (150, 0.5),
        "growing": (200, None),
        "growing-totals": (300, 1.0),
        "subagent": (200, None),
    }


def test_an_export_holds_what_was_read(project):
    play(project, {"hello": [atif()], "untraced": [""]})
    exported = export(project, "hello")
    assert [step["source"] for step in exported["steps"]] == ["user", "agent", "agent"]
    assert exported["steps"][1].items() >= STEPS[1].items()
    assert exported["final_metrics"]["total_prompt_tokens"] == 100
    assert [step["message"] for step in export(project, "untraced")["steps"]] == ["First.", "42\n"]
