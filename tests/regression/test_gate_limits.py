"""Cost, tokens, time and process against the baseline, the limits on them, --min-drop and the estimate."""

import json
import shlex
import time
from functools import partial
from xml.etree import ElementTree

import pytest

import agentgauge
from agentgauge.scoring.judge.rubric import DEFAULT_RUBRIC
from tests.regression.scripted import Team, agent
from tests.scripted_model import ScriptedModel

REPORTS_USAGE = """echo '{"kind": "OUTPUT", "content": "ok", "usage": %s}' > "$0"; echo ok"""


def answer(cost, tokens, seconds, unpriced, call):
    time.sleep(seconds)
    usage = {"input_tokens": tokens, "cost_usd": None if call.task_id == unpriced else cost}
    call.trace("OUTPUT", "ok", usage=usage)
    return "ok"


def costing(cost, tokens=100, seconds=0, unpriced=None):
    return partial(answer, cost, tokens, seconds, unpriced)


@pytest.fixture
def team(project):
    return Team(project)


@pytest.mark.parametrize("baseline", ["h.jsonl", "results/a"])
def test_cost_and_tokens_are_always_shown_and_gated_only_when_asked(team, baseline):
    team.run(costing(0.01))
    shown = team.gate(costing(0.35, 800), baseline)
    cost, tokens, seconds = (shown.measures[name] for name in ("cost_usd", "tokens", "seconds"))
    assert (shown.decision, shown.trials, cost.finding) == ("pass", 4, None)
    assert (cost.baseline, cost.now, cost.change) == pytest.approx((0.01, 0.35, 34))
    assert (tokens.baseline, tokens.now, tokens.tasks, seconds.tasks) == (100, 800, 4, 4)

    dear = team.gate(costing(0.35), baseline, max_cost_increase=20)
    assert (dear.decision, dear.exit_code, dear.regressions) == ("regressed", 1, [])
    assert dear.measures["cost_usd"].finding == "exceeded"


@pytest.mark.parametrize(
    ("cost", "limit", "decision"),
    [(0.01, 0, "pass"), (0.012, 20, "pass"), (0.0121, 20, "regressed"), (0.001, 0, "pass")],
)
def test_a_limit_is_exact_for_a_steady_cost(team, cost, limit, decision):
    team.run(costing(0.01))
    assert team.gate(costing(cost), max_cost_increase=limit).decision == decision


def test_a_free_baseline_allows_no_cost(team):
    team.run(costing(0.0))
    assert team.gate(costing(0.0), max_cost_increase=50).decision == "pass"
    assert team.gate(costing(0.01), max_cost_increase=50).decision == "regressed"


def test_time_is_gated(team):
    team.run(costing(0.01))
    assert team.gate(costing(0.01, seconds=1), max_time_increase=10).measures["seconds"].finding == "exceeded"


def test_an_excess_that_cannot_be_proven_does_not_pass(project):
    team = Team(project, 1)
    team.run(costing(0.01), repeat=1)
    result = team.gate(costing(0.35), max_cost_increase=20)
    assert (result.exit_code, result.doubts) == (3, ["limit_unsettled"])
    assert "--repeat 5" in result.next_commands[0]


@pytest.mark.parametrize(
    ("before", "now", "limit", "renew"),
    [
        (agent(), agent(), "max_cost_increase", False),
        (agent(), costing(0.01), "max_cost_increase", True),
        (costing(0.01), agent(traced=True), "max_cost_increase", False),
        (costing(0.01), costing(0.01, unpriced="t2"), "max_cost_increase", False),
        (agent(), agent(), "max_process_drop", False),
    ],
)
def test_a_limit_on_what_is_unknown_fails_closed(team, before, now, limit, renew):
    team.run(before)
    result = team.gate(now, **{limit: 20})
    assert (result.exit_code, result.doubts, result.trials) == (3, ["limit_unknown"], 4)
    assert bool(result.next_commands) == renew


def test_a_history_without_measures_shows_none_and_holds_no_limit(team):
    line = {"results": [{"id": task, "pass": True} for task in team.tasks]}
    team.project.write("h.jsonl", json.dumps(line) + "\n")
    with pytest.warns(UserWarning, match="no digests"):
        result = team.gate(costing(0.01), max_time_increase=20)
    assert (result.doubts, result.measures["cost_usd"].baseline) == (["limit_unknown"], None)


def test_a_fall_in_process_is_gated_under_the_same_judge_only(team):
    def grade(request):
        score = 0.5 if "sloppy" in request.content.decode() else 1
        return json.dumps(
            {"grades": {key: {"score": score, "reason": "So.", "steps": [1]} for key in DEFAULT_RUBRIC}}
        )

    def works(manner, call):
        call.trace("TOOL_CALL", tool="think", input={"manner": manner})
        return "ok"

    with ScriptedModel(grade) as model:
        judges = {name: {"base_url": model.url, "model": name} for name in "jk"}
        team.project.write("config/app.yaml", {"judges": judges})
        team.run(partial(works, "tidy"), judge="j")
        sloppy = partial(team.gate, partial(works, "sloppy"))
        assert sloppy(judge="j", max_process_drop=10).measures["process"].finding == "exceeded"
        assert sloppy(judge="j", max_process_drop=90).decision == "pass"
        assert sloppy(judge="k", max_process_drop=90).doubts == ["limit_unknown"]


def test_min_drop_is_ruled_out_before_a_pass(team):
    team.run(agent())
    usual, strict = team.gate(agent()), team.gate(agent(), min_drop=10)
    assert (usual.decision, usual.trials, strict.decision) == ("pass", 4, "pass")
    assert usual.detectable_drop > 0.1 >= strict.detectable_drop
    assert team.gate(agent(), min_drop=10, max_trials=12).doubts == ["max_trials"]


def test_min_drop_that_a_poor_baseline_cannot_show_is_inconclusive(project):
    def half(call):
        turns.append(call)
        return "ok" if len(turns) % 2 else "no"

    team, turns = Team(project, 1), []
    team.run(half, repeat=4)
    result = team.gate(half, min_drop=20)
    assert (result.exit_code, result.doubts) == (3, ["min_drop"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_drop": 0}, "min_drop"),
        ({"max_cost_increase": -1}, "max_cost_increase"),
        ({"max_cost_increase": float("nan")}, "max_cost_increase"),
        ({"replay": True, "max_time_increase": 5}, "needs real latencies"),
        ({"replay": True}, "holds no recordings"),
        ({"offline": True}, "--offline needs --replay"),
    ],
)
def test_bad_usage(team, options, message):
    team.run(agent(), repeat=1)
    with pytest.raises(agentgauge.UsageError, match=message):
        team.gate(agent(), **options)


def test_the_terminal_the_summary_junit_and_the_reports_carry_them(project):
    def costs(usage):
        args = ["-c", REPORTS_USAGE % json.dumps(usage), "{sandbox}/t.jsonl"]
        project.shell_agent("", params={"args": args, "trace_file": "{sandbox}/t.jsonl"})

    Team(project)
    costs({"input_tokens": 100, "cost_usd": 0.1})
    project.run("--repeat", 5, "--history", "h.jsonl")
    costs({"input_tokens": 150, "cost_usd": 3.5})
    command = "gate --baseline h.jsonl --summary pr.md --junit j.xml --max-cost-increase 20 --lang zh"
    said = project.cli(*shlex.split(command), code=1).stdout
    estimate, most = said.splitlines()[0].split(" if the agent is no worse, and at most ")
    assert (estimate.startswith("Estimate: about "), most) == (True, "278 trials and $27.80.")
    assert "✗ Cost per trial: $0.10 → $3.50 (×35) — past the limit of +20% (p ≤ 0.000" in said
    assert "Tokens per trial: 100 → 150 (+50%)" in said and "Time per trial: " in said
    assert "| Cost per trial | $0.10 | $3.50 | ×35 |" in (project.root / "pr.md").read_text().replace(
        "\\", ""
    )
    assert "单次试验费用" in (project.root / "results/sh/report.html").read_text()
    report = json.loads((project.root / "results/sh/report.json").read_text())
    assert report["gate"]["measures"]["cost_usd"]["finding"] == "exceeded"
    (suite,) = ElementTree.parse(project.root / "j.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("5", "1")
    assert "$0.10 → $3.50" in suite.find("testcase/failure").get("message")

    costs({"input_tokens": 100})
    assert "needs each trial's usage and price" in project.cli(*shlex.split(command), code=3).stdout
    assert ElementTree.parse(project.root / "j.xml").find("*/testcase/error").get("type") == "inconclusive"
