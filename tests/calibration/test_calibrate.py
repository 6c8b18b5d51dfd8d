import json
import random

import numpy as np
import pytest
from scipy import stats

import agentgauge
from agentgauge.calibration.labels import read_labels
from agentgauge.model.errors import UsageError
from agentgauge.stats.agreement import Confusion, proportion
from agentgauge.store.labels import Label, LabelStore
from tests.scripted_model import ScriptedModel


def test_the_statistics_agree_with_scipy_on_random_tables():
    draw = random.Random(1)
    for _ in range(100):
        table = Confusion(*(draw.choice([0, 1, draw.randrange(200)]) for _ in range(4)))
        if not (total := sum(table)):
            continue
        counts = np.reshape(table, (2, 2))
        chance = np.trace(stats.contingency.expected_freq(counts)) / total
        kappa = None if chance == 1 else (np.trace(counts) / total - chance) / (1 - chance)
        assert table.kappa == pytest.approx(kappa, abs=1e-9)
        found, exact = proportion(table[1], total).interval, stats.binomtest(table[1], total).proportion_ci()
        assert (found.low, found.high) == pytest.approx(exact, abs=1e-6)


def test_the_corrected_rate_covers_the_truth_though_mostly_fails_are_labelled():
    draw, covered, errors = random.Random(2), 0, []
    for _ in range(200):
        passes = [draw.random() < 0.7 for _ in range(400)]
        fails = [draw.random() < 0.1 for _ in range(100)]
        truth, right, wrong = sum(passes + fails) / 500, sum(passes[:30]), sum(fails[:60])
        found = Confusion(right, 30 - right, wrong, 60 - wrong).corrected_pass_rate(400, 100)
        covered += found.interval.low <= truth <= found.interval.high
        errors.append(found.rate - truth)
    assert covered >= 190
    assert abs(np.mean(errors)) < 0.015
    assert Confusion(5, 1, 0, 0).corrected_pass_rate(10, 10) is None


def judged_run(project, model, **options):
    project.write("config/app.yaml", {"judges": {"j": {"base_url": model.url, "model": "my-judge"}}})
    project.write("q.csv", "id,question,answer\n" + "".join(f"t{n},Question {n},yes\n" for n in range(6)))
    project.write("q.yaml", {"data": "q.csv", "match": "judged", "rubric": False})
    return agentgauge.run("reference", project=project.root, suite="q.yaml", judge="j", **options)


def passing(*numbers):
    def reply(request):
        return json.dumps(
            {"reason": "So.", "passed": any(f"Question {n}" in str(request.messages) for n in numbers)}
        )

    return reply


def test_verdicts_are_held_against_labels_that_survive_a_rescore(project):
    rulings = [passing(0, 1, 2)]
    project.write("labels.csv", "\ufeffTask;Label\r\nt0;PASS\r\nt1;fail\r\nt3;不通过\r\nt4;fail\r\nt5;\r\n")
    with ScriptedModel(lambda request: rulings[-1](request)) as model:
        run = judged_run(project, model)
        assert len(model.requests) == 6, "rubric: false leaves one call a row"
        assert "--labels" in project.cli("calibrate", run.path, code=2).stderr
        first = project.json("calibrate", run.path, "--labels", "labels.csv")
        rulings.append(passing(0, 2))
        again = project.json("calibrate", run.path, "--ask-again")["consistency"]
        project.cli("rescore", run.path, "--judge", "j")
        text = project.cli("calibrate", "results/reference").stdout
        judged_run(project, model)
    wanted = {"labelled": 4, "agreement": 0.75, "kappa": 0.5, "false_passes": 1, "false_fails": 0}
    assert {key: first[key] for key in wanted} == wanted
    assert [(each["task"], each["repeat"]) for each in first["disagreements"]] == [("t1", 1)]
    assert (first["pass_rate"], first["corrected_pass_rate"]["rate"]) == (0.5, 0.25)
    assert first["false_pass_rate"]["rate"] == pytest.approx(1 / 3)
    assert (again["asked"], again["contradicted"]) == (4, [{"task": "t1", "repeat": 1}])
    assert "4 labelled trials\n  agreement     100%" in text
    assert "no trial has a label" in project.cli("calibrate", "results/reference", code=2).stderr


def test_doubtful_labels_are_refused_and_a_label_can_be_taken_back(project):
    project.write("q.csv", "id,question,answer\na,Q,1\n")
    result = agentgauge.run("reference", project=project.root, suite="q.csv", repeat=2)
    file = project.write(
        "l.csv", "task,label,repeat\na,pass,\nb,pass,1\na,maybe,1\na,pass,3\na,pass,2\na,fail,2\n"
    )
    causes = r"(?s):2: .*2 trials.*:3: .*no trial.*:4: .*neither.*:5: .*no repeat.*:7: line 6 gives"
    store = LabelStore(project.root / "results", "reference")
    with result.open() as run:
        with pytest.raises(UsageError, match=causes):
            read_labels(file, run)
        first, second = run.trials()
    store.add([Label.of(first, True)])
    with store.path.open("a") as torn:
        torn.write('{"task": "a", "rep')
    store.add([Label.of(second, False, "rude"), Label.of(first, None)])
    assert [(label.repeat, label.passed, label.note) for label in store.read().values()] == [
        (2, False, "rude")
    ]
