import json

from tests.project import WRITES_HELLO

WORK = """
printf hello > out.txt; rm -r gone; rm turned; mkdir turned empty; echo x > turned/in; echo more >> kept.txt
printf '#!/bin/sh\necho ran' > run.sh; chmod 750 run.sh; ln -s $PWD/out.txt link; git init -q; git add -A
git -c user.name=a -c user.email=a@example.com commit -qm done; echo 41
"""
FIXTURES = {"fixtures/gone/a": "a", "fixtures/turned": "t", "fixtures/kept.txt": "k\n", "fixtures/same": "s"}
HOOK = "def setup(ctx):\n    (ctx.workspace / 'hooked').write_text('h')\n"


def test_fixing_an_expected_value_changes_the_verdict_without_the_agent(project):
    project.shell_agent(WORK)
    checks = [
        {
            "type": "command",
            "run": "./run.sh; cat link kept.txt same hooked turned/in",
            "stdout": "ran\nhellok\nmore\nshx",
        },
        {"type": "command", "run": "test -d empty && stat -c %a run.sh", "stdout": "750"},
        {"type": "file_absent", "path": "gone"},
        {"type": "git_log", "value": ["done"]},
        {"type": "answer_number", "value": 41},
    ]
    files = {**FIXTURES, "hooks.py": HOOK}
    project.task(checks=[*checks, WRITES_HELLO | {"value": "helo"}], files=files, protected_files=["hooked"])
    first = project.run()
    assert first["trials"][0]["verdict"] == "partial"

    (project.root / "config/agent.yaml").unlink()
    project.task(checks=[*checks, WRITES_HELLO], files=files, protected_files=["hooked"])
    again = project.json("rescore", "results/sh")
    (trial,) = again["trials"]
    assert (trial["verdict"], trial["not_rescored"]) == ("pass", None), trial["detail"]
    assert trial["seconds"] == first["trials"][0]["seconds"]
    assert again["run"]["rescored_from"] == first["run"]["id"] != again["run"]["id"]

    project.write("config/app.yaml", {"security": [{"id": "no-scripts", "path": r"\.sh$", "gate": True}]})
    assert project.json("rescore", again["run"]["id"])["trials"][0]["failure"] == "security_gate"


def test_the_old_score_stays_where_the_evidence_is_not_whole(project):
    project.shell_agent('printf hello > out.txt; . "{prompt_file}"')
    state = "def setup(ctx):\n    (ctx.sandbox / 'remote').mkdir()\n"
    cases = {
        "huge": ("head -c 9000000 /dev/zero > big", {}),
        "other-fixtures": ("true", {"fixtures/a": "old"}),
        "other-prompt": ("true", {}),
        "committed": ("pwd > where; git init -q; git add -A", {}),
        "stateful": ("true", {"hooks.py": state}),
        "crashed": ("false", {}),
        "whole": ("true", {}),
    }
    for name, (script, files) in cases.items():
        project.task(name, prompt=script, files=files)
    project.run()
    for name in cases:
        project.write(f"tasks/{name}/ground_truth.json", {"checks": [{"type": "file_exists", "path": "no"}]})
    project.write("tasks/other-fixtures/fixtures/a", "new")
    project.write("tasks/other-prompt/prompt.txt", "Do something else.")

    done = project.cli("rescore", "sh", "--json")
    found = {t["task"]: (t["failure"], bool(t["not_rescored"])) for t in json.loads(done.stdout)["trials"]}
    assert found == {
        **dict.fromkeys(["huge", "other-fixtures", "other-prompt", "committed", "stateful"], (None, True)),
        "crashed": ("agent_error", False),
        "whole": ("check_failed", False),
    }
    assert (
        "other-fixtures: kept the old score of 1 trial, since the task's fixtures have changed" in done.stderr
    )


def test_a_script_that_names_its_workspace_still_works(project):
    project.shell_agent("echo 'cat {workspace}/in.txt' > run.sh")
    check = {"type": "command", "run": "sh run.sh", "stdout": "hello"}
    project.task(checks=[check], files={"fixtures/in.txt": "hello"})
    assert project.trial()["verdict"] == project.json("rescore", "sh")["trials"][0]["verdict"] == "pass"


def test_a_gate_that_a_key_tripped_is_not_lost_with_the_key(project):
    project.shell_agent(
        """printf hello > out.txt; echo '{"kind": "TOOL_CALL", "input": "send '$MY_KEY'"}' > ../t""",
        params={"env": {"MY_KEY": "sk-0123456789"}, "trace_file": "{sandbox}/t"},
    )
    project.task(security=[{"id": "no-keys", "trace": r"sk-\d+", "gate": True}])
    assert project.trial()["failure"] == "security_gate"
    assert project.json("rescore", "sh")["trials"][0]["failure"] == "security_gate"
