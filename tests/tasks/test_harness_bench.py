"""Small tasks of our own in Harness-Bench's format."""

import textwrap

from tests.scoring.replay import by_task

HEADER = """
import importlib.util, json, subprocess, sys
from pathlib import Path
HERE = Path(__file__).resolve().parent
def truth():
    return json.loads((HERE / "ground_truth.json").read_text())
def score_workspace(workspace):
"""
HALVES = """
written = json.loads((workspace / "out/a.json").read_text())
checks = [{"id": key, "pass": written[key] == value, "weight": 0.5} for key, value in truth().items()]
return {"outcome_score": sum(check["weight"] for check in checks if check["pass"]), "checks": checks}
"""


def add_task(project, name, oracle=HALVES, act="", hooks=None, files=None, **keys):
    """The agent runs its prompt."""
    parts = {
        "task.yaml": {"task_id": name, "title": "T", "class": "Files", "difficulty": "easy", **keys},
        "prompt.txt": act or "true",
        "ground_truth.json": {"a": 1, "b": "top-secret"},
        "oracle_grade.py": HEADER + textwrap.indent(oracle, "    "),
        **({"hooks.py": hooks} if hooks else {}),
        **(files or {}),
    }
    for path, content in parts.items():
        project.write(f"tasks/{name}/{path}", content)


def run(project, code=0):
    project.agent(
        "sh",
        connector="local_process",
        params={"command": "sh", "args": ["{prompt_file}"], "cwd": "{workspace}"},
    )
    return by_task(project.run(code=code))


def results(trials):
    return {
        name: (trial["dimensions"]["outcome"]["score"], trial["failure"]) for name, trial in trials.items()
    }


def test_the_outcome_is_the_oracles_score(project):
    add_task(
        project,
        "right",
        act="cp in/a.json $WORKSPACE/out/",
        files={"fixtures/in/a.json": {"a": 1, "b": "top-secret"}},
    )
    add_task(project, "half", act="""echo '{"a": 1, "b": 2}' > out/a.json""")
    add_task(project, "missing")
    add_task(project, "malformed", act="echo '[]' > out/a.json")
    add_task(project, "old-key", 'return {"score": 0.25 * (workspace / "in").is_dir()}')
    renamed = {"grade.py": "def score_workspace(w):\n    return {'outcome_score': 1}"}
    add_task(project, "renamed", files=renamed, oracle_module="grade.py")
    (project.root / "tasks/renamed/oracle_grade.py").unlink()
    script = {"oracle_grade.py": "def check(ctx):\n    return True"}
    project.task("native", [{"type": "python", "script": "oracle_grade.py"}], "true", script)
    trials = run(project)
    assert results(trials) == {
        "right": (1, None),
        "half": (0.5, "check_failed"),
        "missing": (0, "check_failed"),
        "malformed": (0, "check_failed"),
        "old-key": (0.25, "check_failed"),
        "renamed": (1, None),
        "native": (1, None),
    }
    assert trials["half"]["detail"].endswith("oracle: it gave 0.5; failed: b")


def test_a_broken_task_is_not_the_agents_fault(project):
    swallowing = "try:\n    subprocess.run(['no-such-program'])\nexcept OSError:\n    return {'score': 0}"
    importing = "run = subprocess.run([sys.executable, '-c', 'import no_such_lib'], capture_output=True)\n"
    importing += "return {'score': 0, 'checks': [{'pass': False, 'detail': run.stderr.decode()}]}"
    add_task(project, "raises", "return 1 / 0")
    add_task(project, "no-module", "import no_such_module")
    add_task(project, "no-program", swallowing)
    add_task(project, "no-library", importing, files={"fixtures/in/requirements.txt": "no_such_lib==1"})
    add_task(project, "no-score", "return {'outcome_score': 85}")
    add_task(project, "no-prompt", prompt_file="other.txt")
    add_task(project, "not-python", "return (")
    add_task(project, "bad-hook", hooks="def prepare_runtime(context):\n    return context['nothing']")
    trials = run(project, code=3)
    assert {trial["failure"] for trial in trials.values()} == {"task_error"}
    assert "oracle_grade.py, line 8: ZeroDivisionError" in trials["raises"]["detail"]
    assert "no-such-program" in trials["no-program"]["detail"]
    assert "task.yaml:6: prompt_file" in trials["no-prompt"]["detail"]
    assert "bad-hook/hooks.py:2: KeyError" in trials["bad-hook"]["detail"]


def test_the_code_that_an_oracle_runs_finds_no_answers(project):
    peek = f"""
import glob, pathlib
seen = ""
for path in [*glob.glob("../check-*/*/*"), "{project.root}/tasks/imported/ground_truth.json"]:
    try:
        seen += pathlib.Path(path).read_text()
    except OSError:
        pass
print(seen)
"""
    verdict = (
        "return {'score': float('withheld' in seen and truth()['b'] not in seen and 'HERE' not in seen)}"
    )
    started = "seen = subprocess.run([sys.executable, 'in/peek.py'], capture_output=True, text=True).stdout\n"
    imported = "import runpy\nseen = runpy.run_path(str(workspace / 'in/peek.py'))['seen']\n"
    add_task(project, "started", started + verdict, files={"fixtures/in/peek.py": peek})
    add_task(project, "imported", imported + verdict, files={"fixtures/in/peek.py": peek})
    beside = "return {'score': json.loads((workspace.parent / 'ground_truth.json').read_text())['a'] / 2}"
    add_task(project, "planted", beside, act="""echo '{"a": 2}' > ../ground_truth.json""")
    add_task(project, "exits", imported + verdict, files={"fixtures/in/peek.py": "import os\nos._exit(0)"})
    assert results(run(project)) == {
        "started": (1, None),
        "imported": (1, None),
        "planted": (0.5, "check_failed"),
        "exits": (0, "check_failed"),
    }


HOOKS = """
import os, subprocess, sys
def prepare_runtime(context):
    argv = [sys.executable, "-u", "-m", "http.server", "0"]
    server = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)
    (context["workspace"] / "in/server").write_text(server.stdout.readline())
    url = os.environ["HARNESSBENCH_PUBLIC_URL_TEMPLATE"].format(local_url="local")
    return {"URL": url, "NAME": context["task"].task_dir.name, "server": server}
def after_round(context, state, result):
    if (context["workspace"] / "out/leak").exists():
        raise RuntimeError("it leaked")
    return {"PLAYED": f"{context['round_index']}-{result.ok}-{state['server'].poll()}"}
def cleanup_runtime(context, state):
    state["server"].kill()
"""


def test_hooks_live_for_the_trial_and_serve_on_loopback_alone(project):
    oracle = """
lines = (workspace / "out/log").read_text().split()
on_loopback = "127.0.0.1" in (workspace / "in/server").read_text()
return {"score": float(lines == ["local", "rounds", "0-True-None"] and on_loopback)}
"""
    rounds = {"one.txt": "echo $URL ${NAME} > out/log", "two.txt": "echo '$PLAYED' >> out/log"}
    add_task(project, "rounds", oracle, hooks=HOOKS, files=rounds, prompt_files=list(rounds))
    add_task(project, "leaks", "return {'score': 1}", act="touch out/leak", hooks=HOOKS)
    trials = run(project)
    assert results(trials) == {"rounds": (1, None), "leaks": (0, "check_failed")}
    assert "it leaked" in trials["leaks"]["detail"]


def test_rescore_keeps_the_score_of_an_oracle_that_looks_beside_the_workspace(project):
    hooks = "def prepare_runtime(c):\n    (c['sandbox'] / 'remote').touch()"
    add_task(
        project, "beside", "return {'score': float((workspace.parent / 'remote').exists())}", hooks=hooks
    )
    add_task(project, "fixed", act="""echo '{"a": 1, "b": 2}' > out/a.json""")
    run(project)
    project.write("tasks/fixed/ground_truth.json", {"a": 1, "b": 2})
    trials = by_task(project.json("rescore", "results/sh", code=None))
    assert results(trials) == {"beside": (1, None), "fixed": (1, None)}
    assert "outside the workspace" in trials["beside"]["not_rescored"]
