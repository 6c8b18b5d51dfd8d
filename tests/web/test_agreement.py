"""Every page against the `--json` of the command that made or reads the same runs, over a seeded past."""

import os
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from agentgauge.support.formatting import dollars, percent, score
from tests.project import Project
from tests.scripted_model import ScriptedModel
from tests.served import Served
from tests.web.elements import parsed, visit

SEED = int(os.environ.get("SEED", "1"))
TASKS = "abcde"
PRICES = {"big": 300, "small": 100, "other": 200}
VERDICTS = {"pass": "Pass", "regressed": "Regressed", "inconclusive": "Inconclusive"}


class Skill:
    """A model that never passes `e`, answers `d` by chance, and fails whatever is `broken`."""

    def __init__(self):
        self.broken, self._asked = set(), Counter()

    def __call__(self, request):
        task = request.messages[-1]["content"].strip()[-1]
        self._asked[task] += 1
        is_unlucky = task == "d" and random.Random(f"{SEED} {self._asked[task]}").random() < 0.3
        if task == "e" and request.body["model"] == "small":
            return "14 or 30"
        return "14" if task in {"e", *self.broken} or is_unlucky else "30"


def write_task(project, task, prompt="Answer"):
    project.task(task, [{"type": "answer_number", "value": 30}], f"{prompt} {task}")


def make_past(project, skill):
    """Returns each run's report and each gate's result, by the run's id."""
    chance, reports, gates = random.Random(SEED), {}, {}

    def keep(printed):
        reports.update(
            {each["run"]["id"]: each for each in (printed if isinstance(printed, list) else [printed])}
        )

    def run(*args):
        keep(project.run(*args, agent="bot"))

    def gate(*args, broken=(), baseline=("--baseline", "results/bot")):
        skill.broken = set(broken)
        result = project.json("gate", "--agent", "bot", *baseline, *args, code=None)
        skill.broken = set()
        gates[result["run"]] = result

    run("--repeat", 3)
    first = next(iter(reports))
    steps = [
        lambda: run("--model", "small", "--model", "other", "--repeat", 2),
        lambda: run("--task", "a,d", "--repeat", 2),
        lambda: run("--replay", first, "--repeat", 3),
        lambda: keep(project.json("rescore", first)),
        lambda: gate(broken=chance.choice("abc")),
        lambda: gate("--fail-under", 95),
        lambda: gate("--replay", baseline=("--baseline", first)),
        lambda: gate("--quick", "--model", "quick", broken="a", baseline=("--baseline", first)),
        lambda: gate(baseline=("--baseline-agent", "twin")),
    ]
    for step in chance.sample(steps, len(steps)):
        step()
    write_task(project, "c", "Please answer")
    run("--repeat", 2)
    return reports, gates


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    project, skill = Project(tmp_path_factory.mktemp("agreement") / "project"), Skill()
    for task in TASKS:
        write_task(project, task)
    prices = {name: {"input": price, "output": price} for name, price in (PRICES | {"quick": 1}).items()}
    project.write("config/app.yaml", {"prices": prices})
    with ScriptedModel(skill) as model:
        for name in ("bot", "twin"):
            project.agent(name, connector="openai_compatible", model_id="big", params={"base_url": model.url})
        reports, gates = make_past(project, skill)
        billed = sum((PRICES | {"quick": 1})[request.body["model"]] * 110e-6 for request in model.requests)
    with Served(project) as served:
        runs = {each["id"]: each for each in project.json("runs")}
        yield SimpleNamespace(**locals())


def verdict_of(gate):
    is_under = gate["exit_code"] == 1 and gate["decision"] != "regressed"
    return "Under the required pass rate" if is_under else VERDICTS[gate["decision"]]


def is_red(node):
    return bool({"regressed", "under_rate"} & set(node.classes))


def row_of(page, run, within=""):
    (row,) = (row for row in page.all(f"{within} tr") if row.all(f"a.name[href=/runs/{run}]"))
    return row


def paid(summary):
    return summary["usage"]["agent"]["cost_usd"] - summary["saved_usd"]


def test_the_past_has_each_kind_of_run_and_its_costs_are_the_providers(past):
    assert {"Regressed", "Under the required pass rate", "Pass"} <= set(map(verdict_of, past.gates.values()))
    assert any(run["summary"]["extra_trials"] for run in past.runs.values())
    assert any(run["summary"]["unclear"] for run in past.runs.values())
    rescored = {run for run, report in past.reports.items() if report["run"]["rescored_from"]}
    spent = sum(paid(run["summary"]) for run in past.runs.values() if run["id"] not in rescored)
    assert spent == pytest.approx(past.billed)


def test_a_run_has_one_rate_score_and_cost(past):
    listing = visit(past.served, "/")
    for run, listed in past.runs.items():
        summary, gate = listed["summary"], past.gates.get(run)
        assert summary == past.reports.get(run, gate or listed)["summary"]
        rate, cost = percent(summary["pass_rate"]), dollars(summary["usage"]["agent"]["cost_usd"])
        row, is_quick = row_of(listing, run), gate and gate["skipped"]
        at_most = percent((summary["passed"] + summary["unclear"]) / summary["total"])
        bounds = f"{rate}–{at_most}" if summary["unclear"] else rate
        assert row.one(".rate b").text == ("–" if is_quick else bounds)
        assert row.texts("td.number")[0] == ("–" if is_quick else score(summary["score"]))
        assert row.texts("td.number")[1].startswith(cost)
        for address in (f"/runs/{run}", f"/api/runs/{run}/reports/report.html"):
            page = visit(past.served, address)
            assert page.one(".gauge .figure").text == rate
            assert [f"{rate} to {at_most}" in text for text in page.texts(".bounds.warn")] == [True] * (
                rate != bounds
            )
            assert page.texts(".tile b")[0] == score(summary["score"])
            assert cost in page.texts(".spend dd")
            saved = f"{dollars(round(paid(summary), 10))} paid; replay saved {dollars(summary['saved_usd'])}"
            assert page.texts("#saved") == [saved] * bool(summary["saved_usd"])


def test_a_gate_has_one_verdict_baseline_and_cost(past):
    served, listing = past.served, visit(past.served, "/")
    for run, gate in past.gates.items():
        (baseline,) = gate["baseline"]["runs"]
        comparison = f"/compare?run={baseline}&run={run}&baseline={baseline}"
        own, evidence, compared = (
            visit(served, to) for to in (f"/runs/{run}", f"/runs/{run}/gate", comparison)
        )
        report = visit(served, f"/api/runs/{run}/reports/report.html")
        verdicts = [page.one(".gate-verdict") for page in (own, evidence, report)]
        for node in [*verdicts, compared.one(".ruling"), row_of(listing, run).all(".tag")[-1]]:
            assert f": {verdict_of(gate)}" in node.text
            assert is_red(node) == (gate["exit_code"] == 1)
        assert f"## Gate: {verdict_of(gate)}" in served.page(f"/api/runs/{run}/reports/report.md")

        assert own.one("#against")["href"] == comparison
        assert evidence.all("#gate-runs a.name")[0]["href"] == f"/runs/{baseline}"
        assert compared.texts(".gate-evidence tr") == evidence.texts(".gate-evidence tr")
        assert evidence.texts(".gate-evidence a") == [each["task"] for each in gate["evidence"]]
        assert not set(gate["regressions"]) & set(compared.texts(".named-tasks a"))

        is_live = past.runs[baseline]["agent"] == "twin"
        cost = paid(gate["summary"]) + (paid(past.runs[baseline]["summary"]) if is_live else 0)
        assert evidence.one("#gate-cost").text == dollars(round(cost, 10))
        assert f"The whole gate cost{dollars(round(cost, 10))}" in report.texts(".facts div")


def test_a_gate_takes_no_baseline_of_another_model_by_itself(past):
    for run, gate in past.gates.items():
        assert gate["baseline"]["model"] == "big", run


def test_a_comparison_is_that_of_the_command(past):
    first, *others = sorted(past.runs)
    printed = past.project.json("compare", first, *others)
    assert printed == past.served.api("GET", "/compare?" + "&".join(f"run={run}" for run in [first, *others]))
    for run, pairing in zip(others, printed["pairings"], strict=True):
        page = visit(past.served, f"/compare?run={first}&run={run}&baseline={first}")
        rows = {row.all("th")[0].text: row.texts("td")[:1] for row in page.all(".differences tr")}
        for name, key, shown in (
            ("Pass rate", "pass_rate", percent),
            ("Score", "score", score),
            ("Cost per trial", "cost_usd", dollars),
        ):
            assert rows[name] == [f"{shown(pairing[key]['before'])} → {shown(pairing[key]['after'])}"]
        named = pairing["gate"]["regressions"] if pairing["gate"] else []
        assert named + page.texts(".named-tasks .fail") == pairing["clearly_worse"]
        if gate := past.gates.get(run):
            assert bool(pairing["gate"]) == (gate["baseline"]["runs"] == [first])
            assert not pairing["gate"] or named == gate["regressions"]
    text = past.project.cli("compare", first, *others).stdout
    assert "is a gate against #1: regressed" in text


def test_a_matrix_of_more_than_eight_can_be_compared(past):
    assert len(past.runs) > 8
    page = visit(past.served, "/compare?" + "&".join(f"run={run}" for run in past.runs))
    assert len(page.all(".matrix thead a.name")) == len(past.runs)


def test_the_trend_has_each_rate_and_its_line_outlasts_an_edit(past):
    page = visit(past.served, "/trend?agent=bot&model=big")
    runs = [run for run in past.runs.values() if (run["agent"], run["model"]) == ("bot", "big")]
    for run in runs:
        assert row_of(page, run["id"], "table.list").one("b").text == percent(run["summary"]["pass_rate"])
    assert "tasks changed: 1" in row_of(page, runs[0]["id"], "table.list").text
    assert len(page.one(".series")["points"].split()) >= 4


def test_the_chart_of_costs_draws_whole_runs_and_no_extra_trial(past):
    page = visit(past.served, "/trend?agent=bot&model=big")
    rows = {row.one("a.name")["href"].removeprefix("/runs/"): row for row in page.all("#costs tr")[1:]}
    assert sorted(past.runs[run]["model"] for run in rows) == ["big", "big", "other", "quick", "small"]
    for run, row in rows.items():
        model, summary = past.runs[run]["model"], past.runs[run]["summary"]
        figures = (
            ["–", "–"] if model == "quick" else [score(summary["score"]), dollars(PRICES[model] * 110e-6)]
        )
        assert row.texts("td.number") == figures
    assert len(page.all("#costs circle")) == 4


def test_a_task_and_its_trials_have_the_figures_of_the_report(past):
    task = visit(past.served, "/task?task=d")
    for run, report in past.reports.items():
        trials = [trial for trial in report["trials"] if trial["task"] == "d"]
        passed = sum(trial["verdict"] == "pass" for trial in trials)
        assert row_of(task, run).one(".chip").text == f"{passed}/{len(trials)}"
        trial = trials[-1]
        page = parsed(past.served.page(f"/runs/{run}/trial?task=d&repeat={trial['repeat']}"))
        assert page.one("h1 .badge").text.lower() == trial["verdict"]
        assert page.texts(".figures dd")[::3] == [
            score(trial["score"]),
            dollars(trial["usage"]["agent"]["cost_usd"]),
        ]
        assert len(page.all("#saved")) == bool(trial["replay"])
