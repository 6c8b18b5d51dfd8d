"""What the gate takes as its baseline, and when it cannot pass."""

import json
import os
import shlex

import pytest

import agentgauge
from agentgauge.regression.gate.baseline import baseline_of_history
from agentgauge.regression.history import read_history
from agentgauge.regression.selection import Wanted
from agentgauge.regression.trend import trend
from tests.regression.scripted import SAYS_OK, Team, agent
from tests.scripted_model import Fault, Say, ScriptedModel

both_baselines = pytest.mark.parametrize("baseline", ["h.jsonl", "results/a"])
JUDGED = {"type": "answer_judged", "value": "It agrees."}


@pytest.fixture
def team(project):
    return Team(project)


def outcome(result):
    return result.exit_code, result.doubts


def ids(*runs):
    return [run.manifest.id for run in runs]


def test_a_history_pools_only_the_latest_version_and_a_run_accepts_a_regression(team):
    weak, strong = agent("t2", "t3"), agent()
    for _ in range(2):
        team.run(weak)
    first, second = team.run(strong), team.run(strong)
    reverted = team.gate(weak)
    assert (reverted.exit_code, reverted.regressions) == (1, ["t2", "t3"])
    assert reverted.baseline.runs == ids(second, first)
    accepted = team.run(weak)
    again = team.gate(weak)
    assert (again.exit_code, again.baseline.runs) == (0, ids(accepted))


def test_where_the_version_is_unknown_a_run_starts_a_baseline_and_a_passed_gate_adds_to_it(team):
    runs = [team.run(agent()), team.run(agent())]
    gates = [team.gate(each, history="h.jsonl") for each in (agent(), agent("t0"), agent())]
    lines = map(json.loads, (team.root / "h.jsonl").read_text().splitlines())
    team.project.write("h.jsonl", "".join(json.dumps(line | {"agentVersion": None}) + "\n" for line in lines))
    assert team.gate(agent()).baseline.runs == [gates[2].run, gates[0].run, *ids(runs[1])]


def test_results_that_show_a_change_which_the_version_missed_start_a_baseline(team, monkeypatch):
    def remote(call):
        return "no" if call.task_id == os.environ["FAILING"] else "ok"

    runs = []
    for failing in ("t0", "t0", ""):
        monkeypatch.setenv("FAILING", failing)
        runs.append(team.run(remote, repeat=5))
    assert len({run.manifest.agent_version for run in runs} - {None}) == 1
    monkeypatch.setenv("FAILING", "t0")
    assert team.gate(remote).regressions == ["t0"]


@both_baselines
def test_runs_of_a_few_tasks_of_another_suite_or_of_a_dead_agent_are_passed_over(team, baseline):
    whole = team.run(agent())
    team.task("added")
    team.project.write("other/x/prompt.txt", "Other.")
    team.project.write("other/x/ground_truth.json", {"checks": [SAYS_OK]})
    team.run(agent("t0"), tasks=["t0"])
    team.run(agent("t1"), tasks=["added"])
    team.run(agent("t2"), suite="other")
    team.run(agent(crashes=True))
    result = team.gate(agent("t0"), baseline)
    assert (result.regressions, result.baseline.runs, result.new) == (["t0"], ids(whole), ["added"])
    assert team.gate(agent(crashes=True), baseline).exit_code == 1


def test_an_unfinished_run_is_no_baseline(team):
    team.run(agent())
    line = json.loads((team.root / "h.jsonl").read_text())
    team.project.write("h.jsonl", json.dumps(line | {"status": "interrupted", "spoiled": True}))
    with pytest.raises(agentgauge.UsageError, match="no finished run"):
        team.gate(agent())


def test_scoring_an_old_run_again_does_not_make_it_the_latest(team):
    old, new = team.run(agent("t0"), repeat=1), team.run(agent(), repeat=1)
    team.project.cli("rescore", old.path, "--sandbox", "none")
    assert team.gate(agent(), "results/a").baseline.runs == ids(new)


@both_baselines
@pytest.mark.parametrize("dead", [agent(crashes=True), agent("t0", "t1", "t2", "t3")])
def test_a_baseline_that_passed_nothing_passes_nothing(team, baseline, dead):
    team.run(dead)
    result = team.gate(dead, baseline, allow_uncompared=True)
    assert (*outcome(result), result.trials) == (3, ["baseline_passed_nothing"], 0)
    history = " --history h.jsonl" if baseline == "h.jsonl" else ""
    assert result.next_commands == [f"agentgauge run --agent a --repeat 5{history}"]


@pytest.mark.filterwarnings("ignore:.*no digests")
def test_an_agent_that_never_starts_does_not_pass_a_baseline_too_poor_to_prove_it(team):
    team.project.write("h.jsonl", json.dumps({"results": [{"id": "t0", "passed": 1, "trials": 3}]}))
    assert outcome(team.gate(agent(crashes=True), tasks=["t0"])) == (3, ["never_started"])


def test_uncompared_tasks_may_fail_up_to_a_tenth_of_the_suite(project):
    team = Team(project, 8)
    team.run(agent())
    team.task("n1"), team.task("n2")
    assert outcome(team.gate(agent("n1"))) == (0, [])
    result = team.gate(agent("n1", "n2"), summary="s.md")
    assert (*outcome(result), result.uncompared_failures) == (3, ["uncompared_failures"], ["n1", "n2"])
    accept = f"agentgauge gate --resume {result.run} --allow-uncompared"
    assert result.next_commands[0] == accept and accept in (team.root / "s.md").read_text()
    accepted = team.gate(agent("n1", "n2"), resume=True, allow_uncompared=True)
    assert (accepted.exit_code, accepted.run, accepted.trials) == (0, result.run, 10)


@pytest.mark.parametrize("task", ["t0", "renamed"])
def test_a_steady_task_that_was_edited_or_renamed_must_still_pass(project, task):
    team = Team(project, 12)
    team.run(agent(), repeat=2)
    if task == "renamed":
        team.rename("t0", task)
    else:
        team.task("t0", "Do t0.", timeout_sec=5)
    assert outcome(team.gate(agent())) == (0, [])
    result = team.gate(agent(task))
    assert (*outcome(result), result.edited_and_failing) == (3, ["edited_and_failing"], [task])
    assert team.gate(agent(task), allow_uncompared=True).exit_code == 0
    assert team.gate(agent(task, "t1"), allow_uncompared=True).regressions == ["t1"]


@both_baselines
def test_an_agent_that_stops_tracing_does_not_pass(team, baseline):
    team.run(agent(traced=True))
    assert outcome(team.gate(agent(traced=True), baseline)) == (0, [])
    assert outcome(team.gate(agent(), baseline, allow_uncompared=True)) == (3, ["traces_lost"])


def judges(team, **models):
    entries = {name: {"base_url": model.url, "model": "m"} for name, model in models.items()}
    team.project.write("config/app.yaml", {"judges": entries})


def says(passed):
    return ScriptedModel([json.dumps({"reason": "So.", "passed": passed})])


def test_another_judge_is_noticed_by_gate_compare_and_trend(team):
    team.task("judged", checks=[JUDGED])
    with says(False) as strict, says(True) as lenient:
        judges(team, strict=strict, lenient=lenient)
        first = team.run(agent(), judge="strict", repeat=6)
        result = team.gate(agent(), "results/a", judge="lenient")
        assert (*outcome(result), result.scored_differently) == (3, ["scoring_changed"], ["judged"])
        assert team.gate(agent("t0"), judge="lenient").regressions == ["t0"]
        # The judge decides no check of these, so it is only mentioned.
        rest = team.gate(agent(), judge="lenient", tasks=["t*"], summary="s.md")
        assert (rest.exit_code, rest.scoring_changes) == (0, ["judge"])
        assert "The judge" in (team.root / "s.md").read_text()

        team.project.cli(*shlex.split(result.next_commands[0])[1:], "--sandbox", "none")
        assert outcome(team.gate(agent(), "results/a", judge="lenient")) == (0, [])

        second = team.run(agent(), judge="lenient", repeat=6)
        assert team.gate(agent(), judge="strict").baseline.runs == ids(first)
    (pairing,) = agentgauge.compare(first, second, project=team.root).pairings
    assert pairing.pass_rate.interval.low > 0
    assert (pairing.pass_rate.direction, pairing.judges_differ, pairing.clearly_better) == (
        "unclear",
        True,
        [],
    )
    found = trend(team.root / "h.jsonl")
    assert (found.exit_code, found.inconclusive) == (3, "the judge changed since the previous run")


def test_other_rules_are_noticed_by_gate_compare_and_trend(team):
    first = team.run(agent(traced=True))
    team.project.write("config/app.yaml", {"security": [{"id": "new", "trace": "think", "gate": True}]})
    result = team.gate(agent(traced=True))
    assert (*outcome(result), result.scoring_changes, result.trials) == (3, ["scoring_changed"], ["rules"], 0)
    (pairing,) = agentgauge.compare(first, team.run(agent(traced=True)), project=team.root).pairings
    assert (pairing.pass_rate.difference, pairing.pass_rate.direction) == (-1, "unclear")
    assert (pairing.scoring_changes, pairing.new_security_hits) == (["rules"], team.tasks)
    assert trend(team.root / "h.jsonl").exit_code == 3


def test_a_judge_that_refuses_its_key_is_said_and_is_no_regression(team):
    team.task("half", checks=[JUDGED, {"type": "answer_equals", "value": "unsaid"}])
    replies = [json.dumps({"reason": "So.", "passed": True})]
    with ScriptedModel(lambda request: replies[-1]) as model:
        judges(team, j=model)
        team.run(agent(), judge="j")
        replies.append(Fault(401))
        result = team.gate(agent(), judge="j", summary="s.md")
    assert (result.exit_code, result.regressions) == (3, [])
    assert "judge_failed" in result.doubts
    assert "The judge failed to grade" in (team.root / "s.md").read_text()


def test_the_verdict_is_stored_with_the_run_until_it_is_scored_again(team):
    team.run(agent())
    result = team.gate(agent("t1"))
    with agentgauge.open_run(result.run, project=team.root) as run:
        assert run.manifest.gate.result.model_dump() == result.model_dump(exclude={"summary"})
    again = team.project.json("rescore", result.run, "--sandbox", "none")["run"]["id"]
    with agentgauge.open_run(again, project=team.root) as run:
        assert (run.manifest.gate.decision, run.manifest.gate.result) == (None, None)


def test_trend_looks_past_a_run_of_one_task_and_one_that_never_started(team):
    team.run(agent("t3"), repeat=1)
    team.run(agent("t3"), repeat=1, tasks=["t3"])
    team.run(agent(crashes=True), repeat=1)
    team.run(agent("t0"), repeat=1)
    assert trend(team.root / "h.jsonl").regressions == ["t0"]


def test_a_replayed_line_adds_no_copies_to_the_trials_that_it_replayed(team):
    live, replayed = team.run(agent(), repeat=2), team.run(agent(), repeat=1)
    file = team.root / "h.jsonl"
    first, second = map(json.loads, file.read_text().splitlines())
    copy = json.dumps(second | {"replayed": True}) + "\n"
    file.write_text(json.dumps(first) + "\n" + copy)
    baseline = team.gate(agent()).baseline
    assert (baseline.runs, baseline.trials) == (ids(live), 8)
    file.write_text(copy)
    assert team.gate(agent()).baseline.runs == ids(replayed)


def test_an_outage_is_no_regression(project):
    Team(project, 2)
    project.shell_agent("echo ok")
    project.run("--repeat", 3)
    project.shell_agent("exit 75")
    result = project.json("gate", "--baseline", "results/sh", code=3)
    assert (result["doubts"], result["regressions"], result["summary"]["pass_rate"]) == (["errors"], [], None)


def test_a_silent_endpoint_is_no_regression(team, monkeypatch):
    monkeypatch.setattr("agentgauge.llm.client.PROBE_SECONDS", 0.2)
    replies = [Say("ok")]
    with ScriptedModel(lambda request: replies[0]) as model:
        team.project.agent("m", connector="openai_compatible", model_id="m", params={"base_url": model.url})
        baseline = agentgauge.run("m", project=team.root, repeat=3)
        replies[0] = Say("ok", delay=5)
        result = agentgauge.gate("m", project=team.root, baseline=baseline, timeout=0.3)
    assert (result.exit_code, result.regressions, result.summary.pass_rate) == (3, [], None)


def test_of_a_matrix_the_run_with_the_gates_variables_is_the_baseline(project):
    team = Team(project, 2)
    project.shell_agent("echo ${WORD}")
    project.cli("run", "--var", "WORD=ok", "--var", "WORD=no", "--repeat", 3, "--history", "h.jsonl")
    team.task("new", checks=[{"type": "answer_equals", "value": "unsaid"}])
    for baseline in ("h.jsonl", "results/sh"):
        result = agentgauge.gate("sh", project=project.root, baseline=baseline, vars=["WORD=ok"])
        assert (result.doubts, result.unwatched) == (["uncompared_failures"], [])
        assert "--var WORD=ok" in result.next_commands[-1]


@pytest.mark.parametrize("lines", [[200], [60, 60]])
def test_a_history_with_more_trials_than_a_baseline_holds_keeps_its_pass_rate(team, lines):
    manifest = team.run(agent(), repeat=1).manifest
    line = json.loads((team.root / "h.jsonl").read_text())
    results = [[line["results"][0] | {"passed": trials // 2, "trials": trials}] for trials in lines]
    texts = (json.dumps(line | {"runId": str(n), "results": each}) + "\n" for n, each in enumerate(results))
    team.project.write("h.jsonl", "".join(texts))
    history, wanted = read_history(team.root / "h.jsonl"), Wanted(manifest.suite, {"t0"})
    baseline = baseline_of_history(history, manifest, wanted, len(lines))
    assert (baseline.tasks["t0"].passed, baseline.tasks["t0"].trials) == (50, 100)
    assert sorted(trial.credit for trial in baseline.trials["t0"]) == [0] * 50 + [1] * 50
