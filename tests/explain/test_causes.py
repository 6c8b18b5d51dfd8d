"""`explain RUN`: its statistics on synthetic trials, and the command on stored and real runs."""

import itertools
import json
import random
from statistics import fmean

import pytest

from agentgauge.explain.causes import explain_facts
from agentgauge.explain.signs import Facts, task_signs
from agentgauge.model.trace import Step
from agentgauge.stats.stratified import Association, Stratum
from benchmarks import travel_agent
from tests.explain.synthetic import explained, invents_a_cause, share_assigned, trial
from tests.gateway.lab import plain_agent, use
from tests.scripted_model import Say, ScriptedModel, calls
from tests.stored_runs import record, store_run


def test_the_exact_test_agrees_with_counting_every_arrangement():
    strata = [Stratum(5, 2, 2, 2), Stratum(6, 3, 4, 2), Stratum(4, 1, 2, 1), Stratum(3, 3, 1, 1)]
    overlaps = [
        [
            sum(n < each.cases for n in marked)
            for marked in itertools.combinations(range(each.size), each.marked)
        ]
        for each in strata
    ]
    assert Association(strata).p == pytest.approx(
        fmean(sum(each) >= 6 for each in itertools.product(*overlaps))
    )


def test_planted_causes_are_separated_and_noise_has_none():
    assert fmean(share_assigned(seed, 30, 10) for seed in range(4)) >= 0.9
    assert sum(invents_a_cause(seed, 10, 6) for seed in range(20)) <= 1


def test_results_keyed_by_ids_give_a_trial_no_sign_for_each_of_the_others():
    def facts(n):
        made = trial(random.Random(n), 0, n, None)
        result = {f"offer_{n}": 1} | ({"currency": "EUR"} if n else {})
        steps = [
            Step(kind="TOOL_CALL", tool="search", call_id="1"),
            Step(kind="TOOL_RESULT", call_id="1", content=json.dumps(result)),
        ]
        return Facts(made.trial, steps, made.remains, None)

    trials = [facts(n) for n in range(50)]
    lacking = [sign.name for sign in task_signs(trials, trials)[0] if sign.kind == "field_absent"]
    assert lacking == ["currency"]


def test_an_outage_is_not_put_down_to_the_call_that_it_kept_from_happening():
    rng, causes = random.Random(0), [None, None, "outage", "outage", "wrong_unit", "skips_policy", "unseen"]
    found = explained([trial(rng, task, n, cause) for task in range(8) for n, cause in enumerate(causes, 1)])
    assert (found.causes[0].title, found.causes[0].count) == ("get_order returned an error", 16)


@pytest.mark.parametrize(
    ("cause", "title"),
    [
        ("date_format", "flights was called with date in the form #/#/#"),
        ("dearest", "seats was called with flight taken from flights: flights[2].id"),
        ("swaps_cities", "flights was called with from and to in the reverse of the prompt's order"),
        ("cut_result", "flights returned JSON that is cut short"),
    ],
)
def test_without_repeats_values_are_compared_by_form_and_origin(cause, title):
    rng = random.Random(0)
    found = explained([travel_agent.trial(rng, task, 1, None if task % 5 else cause) for task in range(60)])
    assert [(each.title, each.count) for each in found.causes] == [(title, 12)]


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("git push --force t{}", 'sh was called with "--force" in line'),
        ("git t{}", 'sh was never called with "push" in line'),
    ],
)
def test_a_word_of_an_argument_is_a_cause_across_tasks(command, title):
    def pushes(task):
        line = ("git push t{}" if task % 4 else command).format(task)
        return record(
            f"t{task}", 1, bool(task % 4), steps=[Step(kind="TOOL_CALL", tool="sh", input={"line": line})]
        )

    assert [(each.title, each.count) for each in explained(map(pushes, range(40))).causes] == [(title, 10)]


def test_a_change_is_counted_among_all_trials_and_not_only_its_own_tasks():
    rng = random.Random(0)

    def facts(task, cause):
        made = (trial(rng, task, n, cause) for n in (1, 2, 3))
        return [Facts(each.trial, each.steps, each.remains, None) for each in made]

    today = {f"t{task}": facts(task, "outage" if task < 6 else None) for task in range(10)}
    found = explain_facts("run", today, {f"t{task}": facts(task, None) for task in range(10)})
    assert found.changes[0].evidence.startswith("in 18 of 30 trials now")


def shop_run(project, causes, **fields):
    rng = random.Random(0)
    records = [trial(rng, task, n, cause) for task in range(8) for n, cause in enumerate(causes, 1)]
    return store_run(project.root / "results", records, repeat=len(causes), **fields)


def test_causes_are_ranked_with_their_steps_and_reach_the_reports(project):
    shop_run(project, [None, None, None, "outage", "outage", "wrong_unit", "unseen"])
    found = project.json("explain", "sh")
    assert [(cause["title"], {each["repeat"] for each in cause["trials"]}) for cause in found["causes"]] == [
        ("get_order returned an error", {4, 5}),
        ('get_order was called with unit = "cents"', {6}),
    ]
    assert "16 of 16 trials with it failed, and 16 of 40 without" in found["causes"][0]["evidence"]
    assert (found["unexplained"], found["failed_checks"][0]["count"]) == (8, 32)
    page = (project.root / "results/sh/report.html").read_text()
    assert "get_order returned an error" in page and "#trials?task=t0&amp;repeat=4" in page
    assert "8  unexplained" in project.cli("explain", "sh").stdout


def test_a_regression_is_held_against_its_baseline(project):
    before = shop_run(project, [None] * 3, model="old")
    today = shop_run(project, ["skips_policy"] * 2, model="new", replayed_from=before.stem)
    found = project.json("explain", today)
    assert [(each["title"], each["count"]) for each in found["causes"]] == [("policy was never called", 16)]
    assert [each["title"] for each in found["changes"]] == ["policy was never called"]
    assert found["changed_setup"] == ["the model was old, and is new"]


def test_a_gate_that_finds_a_regression_reports_what_changed(project):
    project.task()
    plain_agent(project)
    written = {"path": "out.txt", "text": "hello"}
    with ScriptedModel(lambda request: "Done." if request.turn else calls("write", **written)) as model:
        use(project, model)
        project.run("--repeat", 10)
        written["path"] = "draft.txt"
        gate = project.cli("gate", "--baseline", "sh", "--repeat", 10, code=1)
    assert "agentgauge explain 2" in gate.stdout
    report = (project.root / "results/sh/report.md").read_text()
    assert "draft.txt" in report.partition("Changes since")[2].partition("\n## ")[0]


def test_a_cut_reply_is_found_in_the_recording(project):
    project.task()
    plain_agent(project)
    turns = itertools.cycle(
        [calls("write", path="out.txt", text="hello"), Say("I wi", finish_reason="length")]
    )
    with ScriptedModel(lambda request: "Done." if request.turn else next(turns)) as model:
        use(project, model)
        report = project.run("--repeat", 12)
    (cause,) = report["explanation"]["causes"]
    assert (cause["title"], cause["count"]) == ("the reply was cut off by a cap on tokens", 6)


def test_a_judge_names_modes_with_real_steps_within_its_budget(project):
    shop_run(project, [None, "unseen"])
    modes = [{"mode": "Invented", "steps": [999]}] * 2 + [{"mode": "Stops early", "steps": [2]}]
    with ScriptedModel([json.dumps(mode | {"reason": "It stopped."}) for mode in modes]) as model:
        use(project, model)
        reading = project.json("explain", "sh", "--judge", "openai/gpt-4o")["judge"]
        assert [(mode["title"], mode["count"]) for mode in reading["modes"]] == [("Stops early", 7)]
        assert reading["unusable"] == 1 and reading["cost_usd"] == pytest.approx(9 * 0.00035)
        assert b"Stops early" in model.requests[-1].content
        poor = project.json("explain", "sh", "--judge", "openai/gpt-4o", "--budget-usd", 0.001)["judge"]
        assert poor["stopped"] and len(model.requests) == 9
    with ScriptedModel(["not JSON"]) as model:  # the budget covers a request, but not its retry
        use(project, model)
        project.write("config/app.yaml", {"prices": {"gpt-4o": {"input": 0, "output": 1}}})
        poor = project.json("explain", "sh", "--judge", "openai/gpt-4o", "--budget-usd", 0.0005)["judge"]
        assert poor["stopped"] and not model.requests
    assert "A model's reading" in project.cli("explain", "sh").stdout
    assert "Stops early" in (project.root / "results/sh/report.md").read_text()


def test_a_change_that_also_ends_the_trial_is_listed_once(project):
    project.task(checks=[{"type": "answer_equals", "value": "Hi"}])
    reply = Say("Hi")
    with ScriptedModel(lambda _: reply) as model:
        project.agent("sh", connector="openai_compatible", model_id="m", params={"base_url": model.url})
        project.run("--repeat", 10, "--label", "before")
        reply = Say("H", finish_reason="length")
        project.run("--repeat", 10)
    changes = project.json("explain", "sh", "--baseline", "before")["changes"]
    assert [each["title"] for each in changes].count("the reply was cut off by a cap on tokens") == 1
