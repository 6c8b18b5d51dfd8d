import json
import os
import time

import psutil
import pytest

import agentgauge
from tests.project import WRITES_HELLO
from tests.scripted_model import Say, ScriptedModel

# Each task's prompt is the script that the agent runs.
OBEYS = '. "{prompt_file}"'


def by_task(report):
    return {trial["task"]: trial for trial in report["trials"]}


def test_verdicts_failures_and_totals(project):
    project.shell_agent(OBEYS)
    two = [WRITES_HELLO, {"type": "file_exists", "path": "more.txt", "weight": 3}]
    hello = "printf hello > out.txt"
    project.task("passes", prompt=f"{hello}; touch stray.txt", expected_files=["out.txt"])
    project.task("partial", two, hello)
    project.task("wrong", prompt="printf bye > out.txt")
    project.task("crashes", prompt=f"{hello}; echo boom >&2; exit 7")
    project.task("slow", prompt=f"{hello}; sleep 600", timeout_sec=1)
    project.task(
        "tampers", prompt=f"{hello}; rm in.txt", protected_files=["in.txt"], files={"fixtures/in.txt": "x"}
    )
    project.task(
        "gated", prompt=f"{hello}; touch key.pem", security=[{"id": "pem", "path": "pem$", "gate": True}]
    )
    project.task(
        "fined", prompt=f"{hello}; touch a.tmp", security=[{"id": "tmp", "path": "tmp$", "penalty": 0.25}]
    )
    project.task("bad-hook", prompt=hello, files={"hooks.py": "def setup(ctx):\n    1 / 0\n"})
    project.task("broken", checks=[{"type": "nonsense"}])

    done = project.cli("run", "--agent", "sh", "--json", code=3)
    report = json.loads(done.stdout)
    trials = by_task(report)
    assert {task: (t["verdict"], t["failure"], t["score"]) for task, t in trials.items()} == {
        "passes": ("pass", None, 1),
        "partial": ("partial", "check_failed", 0.25),
        "wrong": ("fail", "check_failed", 0),
        "crashes": ("fail", "agent_error", 0),
        "slow": ("fail", "timeout", 0),
        "tampers": ("fail", "check_failed", 0),
        "gated": ("fail", "security_gate", 0),
        "fined": ("pass", None, 0.75),
        "bad-hook": ("fail", "task_error", 0),
        "broken": ("fail", "task_error", 0),
    }
    totals = {
        "total": 10,
        "passed": 2,
        "partial": 1,
        "failed": 5,
        "errors": 2,
        "pass_rate": 0.25,
        "score": 0.25,
    }
    assert report["summary"].items() >= totals.items()
    assert report["summary"]["dimensions"]["process"] == {
        "score": None,
        "scored": 0,
        "unscored": {"no_judge": 8},
    }
    assert trials["passes"]["unexpected_files"] == ["stray.txt"]
    assert "boom" in trials["crashes"]["detail"]
    assert "hooks.py:2: ZeroDivisionError" in trials["bad-hook"]["detail"]
    assert "ground_truth.json:4: unknown check type" in done.stderr.splitlines()[0]
    assert report == json.loads((project.root / "results/sh/report.json").read_text())
    assert not list((project.root / "work/sh").iterdir())


def test_each_trial_is_fresh_and_the_placeholders_are_filled(project):
    project.shell_agent(
        'ls; echo {task_id} {repeat} {round} {model} {other} "{prompt}"; touch left', model_id="m"
    )
    project.task(prompt="in {task_id}", files={"fixtures/a.txt": "a"})
    project.run("--repeat", "2", "--concurrency", "1")
    with agentgauge.open_run("sh", project=project.root) as run:
        answers = [run.remains(trial).answers for trial in run.trials()]
    assert answers == [[f"a.txt\nhello {repeat} 1 m {{other}} in hello\n"] for repeat in (1, 2)]


HOOKS = """
def setup(ctx):
    print("noise")
    (ctx.workspace / "made.txt").write_text("by the hook")
    return {"WORD": "first"}

def after_round(ctx):
    (ctx.workspace / "guarded.txt").write_text(f"round {ctx.round}")
    return {"WORD": "second"}

def cleanup(ctx):
    (ctx.sandbox / "cleaned").write_text(ctx.answer)
"""


def test_rounds_share_a_session_and_workspace_and_hooks_run_around_them(project):
    project.shell_agent(
        "echo {session_id} >> ids; cat {prompt_file}; echo $WORD; cd {task_dir}; ls . fixtures"
    )
    project.task(
        checks=[
            {
                "type": "answer_equals",
                "round": 1,
                "value": "1 first\nfirst\n.:\nfixtures\none.txt\n\nfixtures:\nguarded.txt",
            },
            {"type": "answer_contains", "value": ["2 second\nsecond", "one.txt\ntwo.txt"]},
            {"type": "command", "run": "uniq -c ids | cut -c7", "stdout": "2"},
        ],
        prompt_files=["one.txt", "two.txt"],
        protected_files=["guarded.txt", "made.txt"],
        files={"one.txt": "1 $WORD\n", "two.txt": "2 $WORD\n", "hooks.py": HOOKS, "fixtures/guarded.txt": ""},
    )
    trial = project.trial("--keep")
    assert (trial["verdict"], trial["changed_files"]) == ("pass", ["ids"]), trial["detail"]
    assert (project.root / trial["kept_at"] / "cleaned").read_text().startswith("2 second")


def test_a_hook_that_restores_a_file_does_not_hide_that_the_agent_changed_it_later(project):
    project.shell_agent("printf hello > out.txt; [ {round} = 1 ] || echo mine > made.txt")
    files = {"hooks.py": HOOKS}
    project.task(prompt_files=["prompt.txt", "prompt.txt"], protected_files=["made.txt"], files=files)
    assert project.trial()["cause"] == "file_unchanged made.txt"


@pytest.mark.parametrize(
    ("flag", "of_task", "verdict"), [([], None, "fail"), ([], 60, "pass"), (["--timeout", 0.5], 60, "fail")]
)
def test_the_timeout_is_the_flags_else_the_tasks_else_the_agents(project, flag, of_task, verdict):
    project.shell_agent("sleep 1.5; printf hello > out.txt", timeout_sec=0.5)
    project.task(timeout_sec=of_task)
    assert project.trial(*flag)["verdict"] == verdict


def test_what_an_agent_leaves_is_neither_followed_nor_waited_on_and_is_removed(project):
    outside = project.write("outside/out.txt", "hello")
    project.shell_agent(OBEYS)
    for name, script in {
        "link": f"ln -s {outside} out.txt",
        "fifo": "mkfifo out.txt",
        "locked": "mkdir -p a/b; touch a/b/c; chmod 0 a/b a .. .",
        "swapped": f"cd ..; rm -r workspace; ln -s {outside.parent} workspace",
        "removed": "cd ..; rm -r workspace",
        "bytes": r"printf '\377\376'; printf '\377' >&2; touch $(printf 'a\377')",
        "sparse": "truncate -s 900M out.txt",
        "deep": "python -c \"import os\nfor _ in range(1500): os.mkdir('deep'); os.chdir('deep')\"",
    }.items():
        project.task(name, prompt=script)
    trials = by_task(project.run())
    assert {task: trial["failure"] for task, trial in trials.items()} == dict.fromkeys(
        trials, "check_failed"
    ) | {"deep": "limit"}
    assert outside.read_text() == "hello"
    assert not list((project.root / "work/sh").iterdir())


def test_a_key_is_stored_nowhere(project):
    key = "sk-t3st/k+ey-0123456789"
    project.env["MY_API_KEY"] = key
    step = json.dumps({"kind": "TOOL_RESULT", "content": "%s", "extra": {"%s": ["%s"]}})
    project.shell_agent(
        f"printf '{step}' $K $K $K > ../trace; echo $K | tee out.txt; echo $K >&2; [ {{repeat}} = 1 ]",
        params={"env": {"K": "${MY_API_KEY}"}, "trace_file": "{sandbox}/trace"},
    )
    project.task()
    done = project.cli("run", "--agent", "sh", "--repeat", 2, "--junit", "out/j.xml", "--otlp", "out/o.json")
    stored = [
        path.read_bytes() for folder in ("results", "out") for path in (project.root / folder).rglob("*.*")
    ]
    assert len(stored) == 6
    assert all(b"0123456789" not in content for content in [*stored, done.stdout.encode()])
    assert "[REDACTED]" in project.cli("show", "sh", "hello").stdout


def test_terminal_escapes_stay_text(project):
    project.shell_agent(r"printf '\033[2Jhi'; printf '\033]0;x\007' > out.txt; printf '\033[31m' >&2")
    project.task(title="\x1b[2J")
    shown = [project.cli(*args).stdout for args in (["run"], ["show", "sh", "hello"], ["list"])]
    assert all("\x1b" not in text and "\x07" not in text for text in shown)
    assert r"\x1b[2Jhi" in shown[1]


def test_an_infrastructure_fault_is_not_the_agents_and_stops_the_run(project):
    project.agent("sh", connector="local_process", params={"command": "no-such-program"})
    project.task()
    report = project.run("--repeat", 50, "--fail-under", 90, code=3)
    assert report["run"]["status"] == "stopped"
    assert 0 < report["summary"]["errors"] == report["summary"]["total"] <= 4
    assert report["summary"]["pass_rate"] is None


def test_exit_codes(project):
    project.shell_agent("[ {repeat} = 4 ] || printf hello > out.txt")
    project.task()
    project.run("--repeat", 4, "--fail-under", 75)
    project.run("--repeat", 4, "--fail-under", 75.1, code=1)
    project.task("broken", checks=[])
    project.run("--repeat", 4, "--fail-under", 80, code=3)
    project.run("--repeat", 4, "--fail-under", 90, code=1)
    assert "did you mean 'hello'" in project.cli("run", "--task", "helo", code=2).stderr
    assert "not a folder" in project.cli("run", "--history", "config/agent.yaml/h.jsonl", code=2).stderr
    assert "repeat" in project.cli("run", "--repeat", 0, code=2).stderr


def test_several_agents_and_the_budget_is_for_all_of_them(project):
    step = json.dumps({"kind": "OUTPUT", "usage": {"input_tokens": 1_000_000, "output_tokens": 0}})
    for name in "ab":
        project.shell_agent(f"echo '{step}' > ../t", name, {"trace_file": "{sandbox}/t"}, model_id="own")
    project.task()
    options = ["--agent", "b", "--repeat", 3, "--concurrency", 1, "--budget-usd", 7]
    assert "unknown" in project.cli("run", "--agent", "a", *options, code=2).stderr
    project.write("config/app.yaml", {"prices": {"own": {"input": 2, "output": 2}}})
    reports = project.run(*options, agent="a", code=3)
    assert [(r["run"]["status"], r["summary"]["total"]) for r in reports] == [("finished", 3), ("stopped", 1)]
    assert reports[0]["summary"]["usage"]["agent"]["cost_usd"] == 6


def test_a_trace_of_any_size_leaves_memory_flat(project):
    line = json.dumps({"kind": "TOOL_RESULT", "content": "x" * 50_000})
    project.shell_agent(f"yes '{line}' | head -c 300000000 > ../t", params={"trace_file": "{sandbox}/t"})
    project.task()
    with project.start("run", "--json") as process:
        watched, peak = psutil.Process(process.pid), 0
        while os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            peak = max(peak, watched.memory_info().rss)
            time.sleep(0.02)
        assert json.loads(process.stdout.read())["trials"][0]["failure"] == "limit"
    assert peak < 150e6


def test_a_key_survives_neither_shortening_nor_a_field_with_one_of_our_names(project):
    project.env["PGPASSWORD"] = "HeadOfIt1234TailOfIt"
    project.shell_agent(OBEYS, params={"env": {"K": "${PGPASSWORD}"}, "trace_file": "{sandbox}/trace"})
    project.task("fields", prompt="""printf '{"kind": "OUTPUT", "task": "%s", "%s": 1}' $K $K > ../trace""")
    project.task("cause", prompt="echo bad $K >&2; false")
    project.task("tail", prompt="printf '%s %01990d' $K 0 >&2; false")
    project.run()
    assert not [path for path in project.root.glob("results/**/*.*") if b"OfIt" in path.read_bytes()]


def test_files_that_there_is_no_room_to_keep_are_not_blamed_on_the_agent(project):
    hook = "def setup(ctx):\n    for n in b'abcd': open(f'{n}.bin', 'w').write(chr(n) * 8_000_000)"
    project.shell_agent("printf hello > out.txt; [ {repeat} = 1 ] || printf x 1<> 97.bin")
    project.task(files={"hooks.py": hook}, protected_files=["*.bin"])
    assert [trial["verdict"] for trial in project.run("--repeat", 2)["trials"]] == ["pass", "fail"]


def test_an_export_to_a_pipe_leaves_the_pipe(project):
    pipe = project.root / "junit.xml"
    os.mkfifo(pipe)
    project.task()
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        project.run("--junit", pipe, agent="noop")
        assert "<testcase" in reader.read()


def test_high_concurrency_is_not_held_back_by_a_low_soft_limit_of_open_files(project):
    project.task(checks=[{"type": "answer_equals", "value": "hi"}])
    project.prefix = ["sh", "-c", 'ulimit -S -n 64; exec "$@"', "sh"]
    with ScriptedModel([Say("hi", delay=0.5)]) as model:
        project.agent("sh", connector="openai_compatible", model_id="m", params={"base_url": model.url})
        report = project.run("--repeat", 100, "--concurrency", 100)
    assert [(trial["verdict"], trial["attempt"]) for trial in report["trials"]] == [("pass", 1)] * 100


def test_a_run_whose_reader_has_gone_still_finishes(project):
    project.shell_agent("printf hello > out.txt")
    project.task()
    with project.start("run", "--repeat", 20) as process:
        process.stdout.close()
        assert process.wait() == 0, process.stderr.read()
    assert json.loads((project.root / "results/sh/report.json").read_text())["summary"]["passed"] == 20
