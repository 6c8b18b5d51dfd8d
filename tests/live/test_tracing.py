"""`score` against the gateway, real tracing libraries, LlamaIndex and scikit-learn."""

import json
import random
import shutil
import subprocess

import pytest

from tests.gateway.lab import traces, use
from tests.guides.rag import follow_the_guide
from tests.live.tracing import INSTALLS, PROGRAM, SETUPS, Collector, support_model
from tests.recorded.samples import actions
from tests.scripted_model import ScriptedModel

pytestmark = pytest.mark.skipif(not INSTALLS.exists(), reason="run tests/live/install-tracing.sh")


def outline(project, agent):
    found = []
    for trial, steps in traces(project, agent):
        usage, answer = trial.usage.agent, [step.content for step in steps if step.kind == "OUTPUT"][-1]
        found.append((answer, actions(steps), usage.input_tokens, usage.output_tokens, trial.verdict))
    return sorted(found, key=str)


@pytest.mark.parametrize(("tracer", "framework"), SETUPS)
def test_spans_give_the_calls_answer_and_tokens_that_the_gateway_saw(project, tracer, framework):
    checks = [
        {"type": "tool_called", "value": "read_policy"},
        {"type": "answer_contains", "value": "Order 7"},
    ]
    for number in (7, 8):
        project.task(f"order-{number}", checks, f"Where is order {number}?")
    project.write("checks.json", {"checks": checks})
    shutil.copy(PROGRAM, project.write("bot/agent.py", ""))
    with ScriptedModel(support_model) as model, Collector() as collector:
        use(project, model)
        args = ["-Wignore", "{project_root}/bot/agent.py", tracer, framework, collector.origin, "{task_id}"]
        params = {
            "command": str(INSTALLS / SETUPS[tracer, framework] / "bin/python"),
            "args": [*args, "{prompt}"],
        }
        project.agent("live", connector="local_process", gateway=["openai", "anthropic"], params=params)
        assert project.run("--timeout", 600, agent="live")["summary"]["passed"] == 1
        collector.save(project.root / "export")
    project.cli("score", "export", "--checks", "checks.json", "--name", "spans")
    assert outline(project, "spans") == outline(project, "live")


def test_the_rag_guide_with_llamaindex(project):
    (project.root / ".venv").symlink_to(INSTALLS / "llamaindex")
    follow_the_guide(project)


@pytest.mark.parametrize("seed", range(3))
def test_label_scores_equal_scikit_learns(project, seed):
    chance, names = random.Random(seed), ["billing", "bug", "not a bug", "sales"]
    keys = chance.choices(names, [5, 3, 2, 1], k=200)
    given = [key if chance.random() < 0.6 else chance.choice([*names, "weather"]) for key in keys]
    rows = (f"Ticket {n},{key},{answer}\n" for n, (key, answer) in enumerate(zip(keys, given, strict=True)))
    project.write("rows.csv", "question,expected,output\n" + "".join(rows))
    ours = project.json("score", "rows.csv")["summary"]["labels"]
    code = """import json, sys; from sklearn.metrics import *
keys, given, names = json.load(sys.stdin)
report = classification_report(keys, given, labels=names, output_dict=True, zero_division=0)
matrix = confusion_matrix(keys, given, labels=names).tolist()
print(json.dumps([report, matrix, accuracy_score(keys, given)]))"""
    python = INSTALLS / "metrics/bin/python"
    report, matrix, accuracy = json.loads(
        subprocess.check_output([python, "-c", code], input=json.dumps([keys, given, names]).encode())
    )
    assert [[ours["confusion"][key][name] for name in names] for key in names] == matrix
    assert ours["accuracy"] == pytest.approx(accuracy)
    for name, scores in [*ours["by_label"].items(), ("macro avg", ours)]:
        theirs = report[name] | {"f1": report[name]["f1-score"]}
        assert all(
            scores[key] == pytest.approx(theirs[key]) for key in ("precision", "recall", "f1", "support")
        )
