"""What follows from the agent's doing is its failure; what no agent could avoid is not."""

import pytest

import agentgauge
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from tests.project import WRITES_HELLO

OBEYS = '. "{prompt_file}"'
EXTENSIONS = "tests.runner.extensions"
IS_OK = {"type": "answer_equals", "value": "ok"}
READS_REPORT = """import json
def check(ctx):
    report = json.loads((ctx.workspace / "report.json").read_text())
    assert str(report.get("total")) in ctx.answer
"""


def run(project, agent="sh", **options):
    """The result, and each task's last trial."""
    result = agentgauge.run(agent, project=project.root, **options)
    with result.open() as stored:
        return result, {trial.task: trial for trial in stored.trials()}


def failures(trials):
    assert {trial.attempt for trial in trials.values()} == {1}
    return {task: trial.failure for task, trial in trials.items()}


def test_a_check_that_raises_on_wrong_output_counts_and_is_suspect_only_if_it_always_does(project):
    project.shell_agent(OBEYS)
    check = {"type": "python", "code": READS_REPORT, "id": "report"}
    right, wrong = "echo '{\"total\": 42}'", "echo '[1, 2]'"
    for name, script in {"always": wrong, "once": f"[ {{repeat}} = 1 ] && {right} || {wrong}"}.items():
        project.task(
            name, [check, {"type": "answer_contains", "value": "42"}], f"({script}) > report.json; echo 42"
        )
    done = project.cli("run", "--agent", "sh", "--repeat", 2)
    with agentgauge.open_run("sh", project=project.root) as stored:
        summary, first = stored.summary, next(stored.trials())
    assert (summary.pass_rate, summary.errors, summary.suspect_checks) == (0.25, 0, {"always": ["report"]})
    assert (first.verdict, first.raised) == ("partial", ["report"])
    assert "line 4: AttributeError" in first.detail
    assert "may be broken" in done.stdout + done.stderr


def test_a_hook_is_broken_only_where_no_agent_could_get_past_it(project):
    project.shell_agent("printf hello > out.txt; echo no")
    hooks = {
        "parses": "def after_round(ctx):\n    int(ctx.answer)",
        "objects": "def after_round(ctx):\n    if ctx.answer != 'ok':\n        raise RuntimeError('wrong')",
        "dies": "import os\ndef after_round(ctx):\n    ctx.answer == 'ok' or os._exit(1)",
        "cleans": "def cleanup(ctx):\n    (ctx.workspace / 'log').unlink()",
        "broken-name": "def after_round(ctx):\n    if ctx.round == 1:\n        print(anwser)",
        "broken-import": "def after_round(ctx):\n    import no_such_module",
        "broken-signature": "def after_round():\n    pass",
        "broken-cleanup": "def cleanup(ctx):\n    1 / 0",
    }
    for name, source in hooks.items():
        project.task(name, files={"hooks.py": source})
    result, trials = run(project)
    assert failures(trials) == {name: "task_error" if "broken" in name else "check_failed" for name in hooks}
    suspects = {name: ["hook script"] for name in hooks if "broken" not in name}
    assert result.summary.suspect_checks == suspects
    assert project.json("rescore", "results/sh", code=3)["summary"]["suspect_checks"] == suspects


def test_extensions_are_held_to_the_same_rule(project):
    project.agent("a", connector=f"{EXTENSIONS}:Clumsy")
    total, says_total = {"type": f"{EXTENSIONS}:ReadsTotal"}, {"type": "answer_contains", "value": "total"}
    hook, evaluator = [f"{EXTENSIONS}:ParsesAnswer"], [f"{EXTENSIONS}:ScansTotal"]
    project.task("right", [total], '{"total": 42}', hooks=hook, evaluators=evaluator)
    project.task("check", [total], "[]")
    project.task("hook", [says_total], "total", hooks=hook)
    project.task("evaluator", [says_total], "total", evaluators=evaluator)
    project.task("broken-check", [{"type": f"{EXTENSIONS}:Misspelt"}], "42")
    project.task("broken-hook", [IS_OK], "ok", hooks=[f"{EXTENSIONS}:Unfinished"])
    for name in ("key", "exit", "cancel"):
        project.task(name, [IS_OK], name)
    _, trials = run(project, "a")
    assert failures(trials) == {
        "right": None,
        **dict.fromkeys(["check", "hook", "evaluator"], "check_failed"),
        **dict.fromkeys(["broken-check", "broken-hook"], "task_error"),
        **dict.fromkeys(["key", "exit", "cancel"], "agent_error"),
    }
    assert trials["right"].step_count == 2, "the prompt that the agent repeats is one step"


def test_a_name_that_is_not_utf8_changes_no_verdict(project):
    project.shell_agent(
        r"touch $(printf '\266\251\265\245.dat'); [ {task_id} != good ] || printf hello > out.txt"
    )
    project.task("expected", expected_files=["*.txt"])
    project.task("protected", protected_files=["*.csv"], files={"fixtures/a.csv": "1"})
    project.task("glob", [{"type": "file_exists", "path": "*.csv"}])
    project.task("good", [WRITES_HELLO, {"type": "file_exists", "path": "*.dat"}], expected_files=["*.txt"])
    _, trials = run(project)
    assert failures(trials) == dict.fromkeys(trials, "check_failed") | {"good": None}
    assert len(trials["good"].unexpected_files) == 1


def test_a_deep_folder_does_not_spoil_right_work(project):
    project.shell_agent(f"printf hello > out.txt; mkdir -p {'d/' * 1200}")
    project.task(
        checks=[{"type": "command", "run": "sh t.sh", "hidden": "t.sh"}], files={"t.sh": "cat out.txt"}
    )
    assert failures(run(project)[1]) == {"hello": None}


def crashes(call):
    raise RuntimeError("no key")


def steps_first(call):
    call.trace("reasoning", "Hm.")
    crashes(call)


def writes_first(call):
    (call.workspace / "notes").touch()
    crashes(call)


def answers_once(call):
    return "no" if call.task_id == "a" else crashes(call)


@pytest.mark.parametrize(
    ("agent", "never_started"),
    [(crashes, True), (steps_first, False), (writes_first, False), (answers_once, False)],
)
def test_an_agent_that_only_ever_crashed_at_once_never_got_going(project, agent, never_started):
    project.task("a", [IS_OK])
    project.task("b", [IS_OK])
    result, _ = run(project, agent, repeat=2)
    assert (result.summary.never_started, result.exit_code()) == (never_started, 3 if never_started else 0)


@pytest.mark.parametrize(("answers", "status", "total"), [(None, "stopped", 10), ("t09", "finished", 19)])
def test_ten_infrastructure_faults_in_a_row_stop_the_run(project, monkeypatch, answers, status, total):
    def agent(call):
        if call.task_id != answers:
            raise TrialError(Failure.INFRA_ERROR, "the network is down")

    monkeypatch.setattr("agentgauge.runner.scheduler.RETRY_WAITS_SEC", (0, 0))
    for number in range(19):
        project.task(f"t{number:02}", [IS_OK])
    result, trials = run(project, agent, concurrency=1)
    assert (result.manifest.status, result.summary.total, trials["t00"].attempt) == (status, total, 3)
    assert ("10 trials in a row" in (result.manifest.stop_reason or "")) == (status == "stopped")


def test_reasoning_is_never_the_answer(project):
    def agent(call):
        if call.task_id == "traced":
            call.trace("tool_call", tool="look")
        return "<think>Not ok?</think>ok"

    project.task("traced", [IS_OK])
    project.task("untraced", [IS_OK])
    result, trials = run(project, agent)
    assert failures(trials) == {"traced": None, "untraced": None}
    assert (trials["traced"].step_count, result.summary.caveats.without_trace) == (4, 1)


def test_a_package_that_the_agent_was_asked_for_is_no_fault_of_the_task(project):
    check = {"type": "command", "run": "python -m slugify_cli a", "stdout": "a"}
    project.task("asked", [check], "Make the package slugify-cli.")
    project.task("needed", [check], "Write notes.txt.")
    project.shell_agent("true")
    trials = project.run(code=3)["trials"]
    assert [trial["failure"] for trial in trials] == ["check_failed", "task_error"]


def test_a_package_that_only_a_fixture_asks_for_is_no_fault_of_the_task(project):
    check = {"type": "command", "run": "python -m slugify_cli a", "stdout": "a"}
    spec = {"fixtures/SPEC.md": "The package is Slugify CLI."}
    cases = {
        "specified": (spec, "check_failed"),
        "tested": ({"fixtures/test_it.py": "import slugify_cli"}, "check_failed"),
        "named": ({"fixtures/pyproject.toml": '[project]\nname = "slugify-cli"'}, "check_failed"),
        "imported": ({"fixtures/main.py": "import slugify_cli\nslugify_cli.go()"}, "task_error"),
        "in-data": ({"fixtures/latest.log": "slugify_cli failed"}, "task_error"),
        "library": (
            {"fixtures/test_it.py": "import slugify_cli\nimport shop", "fixtures/shop.py": ""},
            "task_error",
        ),
        "required": (spec | {"fixtures/requirements.txt": "slugify-cli==1"}, "task_error"),
        "declared": (
            spec | {"fixtures/pyproject.toml": 'dependencies = ["a[b]",\n"slugify-cli"]'},
            "task_error",
        ),
    }
    for name, (files, _) in cases.items():
        project.task(name, [check], "Do as the files say.", files=files)
    project.shell_agent("true")
    found = {trial["task"]: trial["failure"] for trial in project.run(code=3)["trials"]}
    assert found == {name: failure for name, (_, failure) in cases.items()}
