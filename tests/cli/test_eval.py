"""The examples of `cc eval`'s manual."""

import json
import re

from tests.scripted_model import ScriptedModel


def test_a_dry_run_fails_all_eight_builtin_tasks_even_in_a_project_with_its_own(project):
    project.task()
    lines = project.cli("eval", "--dry-run", code=1).stdout.splitlines()
    assert sum(bool(re.fullmatch(r"  ✗ [a-z-]+ \(\d+ms\) — .+", line)) for line in lines) == 8
    assert re.fullmatch(r"Eval: 0/8 passed \(0\.0%\) in \d+ms", lines[8])
    assert re.fullmatch(r"eval\.task n=8 avg=\d+ms p95=\d+ms +failures 8 \(check_failed=8\)", lines[9])


def test_the_provider_follows_from_the_model_and_a_regression_turns_the_trend_red(project):
    history = ["--history", ".eval-history.jsonl"]
    assert (
        "Eval: 8/8 passed (100.0%)"
        in project.cli("eval", "--agent", "demo-local", "--label", "v1", *history).stdout
    )
    assert "only one run" in project.cli("eval", "--trend", *history).stdout
    line = json.loads((project.root / history[1]).read_text())
    old = {key: line[key] for key in ("ranAt", "label", "passed", "total", "passRate")}
    project.write(
        history[1], json.dumps(old | {"results": [{"id": r["id"], "pass": True} for r in line["results"]]})
    )

    with ScriptedModel(["I cannot."]) as model:
        project.env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
        options = ["--model", "claude-sonnet-5", "--otlp", "spans.json", "--label", "v2", *history]
        summary = project.json("eval", *options, code=1)
    assert model.requests[0].body["model"] == "claude-sonnet-5"
    assert (summary["passed"], summary["failed"], summary["total"], summary["passRate"]) == (0, 8, 8, 0)
    assert list(summary["results"][0]) == [
        *("id", "description", "pass", "ms", "detail", "error", "agentOk", "changedFiles", "unrelatedChanges")
    ]
    assert summary["telemetry"]["failures"] == {"check_failed": 8}
    assert summary["telemetry"]["durations"]["eval.task"]["count"] == summary["telemetry"]["spanCount"] == 8
    assert (project.root / "spans.json").exists()

    shown = project.cli("eval", "--trend", "--regression-threshold", 100, *history, code=1).stdout
    assert "Eval trend over 2 run(s)  █▁\n  latest: 0/8 (0.0%) [v2]\n  vs previous: ▼ -100.0 pts\n" in shown
    assert "RESULT: REGRESSED (gate fails)" in shown


def test_trend_requires_history(project):
    assert "--trend requires --history" in project.cli("eval", "--trend", code=2).stderr
