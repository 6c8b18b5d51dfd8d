"""A project with a past: runs of several kinds, and markup wherever users and agents can put text."""

import json
from dataclasses import replace
from urllib.parse import quote

from agentgauge.model.failure import Failure
from agentgauge.model.recording import Exchange, HttpReply, Recording
from agentgauge.model.run import RunStatus
from agentgauge.model.score import Dimension, Grade, RuleHit, Spending
from agentgauge.model.trace import Step, Usage
from agentgauge.store.labels import Label, LabelStore
from tests.stored_runs import conversation, record, store_run

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;<b id=injected>"
LONG_TRACE = 5000
HIT_STEP = 4320


def hostile_record():
    steps = [
        Step(kind="PROMPT", content=MARKUP),
        Step(kind="TOOL_CALL", tool=MARKUP, input={MARKUP: MARKUP}, **{MARKUP: MARKUP}),
        Step(kind="TOOL_RESULT", content="</pre></script>\x1b[31m\u202e", error=MARKUP, round=2),
    ]
    return record(
        MARKUP,
        passed=False,
        steps=steps,
        files={MARKUP: (MARKUP.encode(), b"\xff" + MARKUP.encode())},
        check=dict.fromkeys(("id", "type", "detail", "expected", "actual", "diff"), MARKUP)
        | {"judged": True},
        security=Dimension.from_hits(
            [RuleHit(rule=MARKUP, penalty=0.5, step=2, path=MARKUP, excerpt=MARKUP)]
        ),
        process=Dimension(score=0.5, grades=[Grade(criterion=MARKUP, score=0.5, reason=MARKUP, steps=[2])]),
        detail=MARKUP,
        cause=MARKUP,
        unexpected_files=[MARKUP],
    )


def recorded(**fields):
    """A trial with one model request, all of whose names and texts are markup."""
    message = {"role": MARKUP, MARKUP: [{"text": MARKUP}, {MARKUP: None}]}
    parts = [
        json.dumps(part).encode() for part in (["tools", [{"name": MARKUP}, 7]], [MARKUP, MARKUP], message, 7)
    ]
    exchange = Exchange("agent", MARKUP, [0, 1], "messages", 1, 0, reply=HttpReply(200, "", MARKUP.encode()))
    return replace(record(**fields), recording=Recording([exchange], parts, [(-1, 2), (0, 3)]))


def fill(project):
    project.write("config/app.yaml", {"project_name": MARKUP})
    project.task("hello", title="Say hello", files={"fixtures/in/data.txt": "fixture text"})
    project.task("odd", id=MARKUP, title=MARKUP, description=MARKUP, tags=[MARKUP], prompt=MARKUP)
    project.write(f"tasks/odd/fixtures/{MARKUP}", MARKUP)
    project.write("tasks/hello/fixtures/in/__pycache__/left.pyc", "by an installer")
    project.write("tasks/broken/task.yaml", "titel: x")
    results = project.root / "results"
    paid = Spending(agent=Usage(input_tokens=900, output_tokens=100, cost_usd=0.02))
    gate = Dimension.from_hits([RuleHit(rule="no-upload", gate=True, step=HIT_STEP)])
    runs = {
        "old": store_run(results, [recorded(usage=paid), record(MARKUP, usage=paid)], id="20260101-1"),
        "new": store_run(
            results, [record(), hostile_record()], id="20260102-1", label=MARKUP, model=MARKUP, judge=MARKUP
        ),
        "long": store_run(
            results,
            [record(steps=conversation(LONG_TRACE // 2 - 1), security=gate)],
            "talker",
            id="20250101-1",
        ),
        "many": store_run(
            results,
            [record(f"t{number}", passed=number % 5 > 0, seconds=number) for number in range(1, 251)],
            "busy",
            id="20250102-1",
            suite="big",
        ),
        "spoiled": store_run(
            results,
            [record(fault=Failure.INFRA_ERROR, attempt=attempt) for attempt in (1, 2)],
            "unlucky",
            id="20250103-1",
            repeat=3,
            status=RunStatus.STOPPED,
            stop_reason=MARKUP,
        ),
        "empty": store_run(results, [], "idle", ["hello"], id="20250104-1", status=RunStatus.INTERRUPTED),
    }
    LabelStore(results, "sh").add([Label.of(hostile_record().trial, True, MARKUP)])
    project.write("results/sh/runs/damaged.db", "not a database")
    return {name: path.stem for name, path in runs.items()}


def page_addresses(ids):
    odd = quote(MARKUP, safe="")
    return [
        "/",
        "/new",
        "/judges",
        "/tasks",
        "/tasks?suite=builtin",
        "/task?task=broken",
        f"/task?task={odd}&file={odd}",
        "/task?task=hello&own_file=ground_truth.json",
        "/trend",
        "/compare",
        "/compare?" + "&".join(f"run={run}" for run in ids.values()),
        f"/compare/traces?task={odd}&a={ids['old']}&b={ids['new']}",
        *(f"/runs/{ids[name]}" for name in ("new", "many", "spoiled", "empty")),
        f"/runs/{ids['new']}/trial?task={odd}",
        f"/runs/{ids['new']}/review?task={odd}",
        f"/runs/{ids['empty']}/review",
        f"/runs/{ids['old']}/trial/requests?task=hello",
        f"/runs/{ids['spoiled']}/trial?task=hello&attempt=1",
        f"/api/runs/{ids['new']}/reports/report.html",
    ]
