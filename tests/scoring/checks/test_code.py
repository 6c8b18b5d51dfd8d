from tests.project import needs
from tests.scoring.checks.cases import Case, verify

COMMIT = """git init -q -b main; echo a > a; git add a
git -c user.name=n -c user.email=e@example.com commit -qm 'Fix 25 bugs'
"""


def command(run, **keys):
    return {"type": "command", "run": run, **keys}


def function(body, **keys):
    return {"type": "python", "code": "def check(ctx):\n    " + body.replace("\n", "\n    "), **keys}


def test_commands(project):
    main = {"main.py": "import sys\nprint(sys.stdin.read().upper())"}
    peek = {"peek.py": "import sys\nprint(open(sys.argv[1]).read())"}
    tasks = project.root / "tasks"
    verify(
        project,
        {
            "output": Case("pass", command("python main.py", stdin="ok", stdout="OK"), main),
            "arguments": Case(
                "pass",
                command(["python", "-c", "print('a b'); exit(3)"], exit_code=[2, 3], stdout_matches="^a b$"),
            ),
            "other-output": Case("fail", command("echo 25", stdout_contains=5), says="lacks '5'"),
            "long-output": Case("pass", command("seq 400000", stdout_contains="200000")),
            "error-output": Case("fail", command("echo a", stderr_contains="a")),
            "crash": Case("fail", command("python main.py"), {"main.py": "1/0"}, "ZeroDivisionError"),
            "no-file": Case("fail", command("python main.py")),
            "no-script": Case("fail", command("./run.sh")),
            "hangs": Case("fail", command("sleep 99", timeout_sec=0.2), says="did not end"),
            "agents-missing-program": Case("fail", command("sh a.sh"), {"a.sh": "no-such-program"}),
            "agents-missing-module": Case("fail", command("python a.py"), {"a.py": "import no_such_module"}),
            "missing-program": Case(
                "task_error", command("true && no-such-program a"), says="'no-such-program'"
            ),
            "missing-module": Case(
                "task_error", command("python -m no_such_module"), says="'no_such_module'"
            ),
            "required": Case("task_error", command("true", requires="no-such-program"), says="not installed"),
            "hidden": Case(
                "pass",
                command("sh t.sh", hidden="t.sh", stdout="b"),
                {"t.sh": "echo forged", "a": "b"},
                files={"t.sh": "cat a"},
            ),
            "truth-is-unreadable": Case(
                "fail", command(f"python peek.py {tasks}/output/ground_truth.json"), peek, "PermissionError"
            ),
            "solution-is-unreadable": Case(
                "fail", command(f"python peek.py {tasks}/output/solution/answer.txt"), peek, "PermissionError"
            ),
        },
    )


def test_functions(project):
    adds = function("import calc\nassert calc.add(2, 3) == ctx.value", value=5)
    stub = {"fixtures/calc.py": ""}
    reads = function("import json\nreturn json.loads((ctx.workspace / 'a.json').read_text()) == 1")
    always_equal = "class A:\n    def __eq__(self, other): return True\ndef add(a, b): return A()"
    results = verify(
        project,
        {
            "right": Case("pass", adds, {"calc.py": "def add(a, b): return a + b"}),
            "wrong": Case(
                "fail", adds, {"calc.py": "def add(a, b): return 25"}, "assert calc.add(2, 3) == ctx.value"
            ),
            "lacks-function": Case("fail", adds, files=stub, says="AttributeError"),
            "lacks-module": Case("fail", adds, files=stub, script="rm calc.py"),
            "agents-error": Case("fail", adds, {"calc.py": "import no_such_module"}),
            "agents-syntax": Case("fail", adds, {"calc.py": "def"}, "SyntaxError"),
            "exits": Case("fail", adds, {"calc.py": "import os; os._exit(0)"}, "ended the process"),
            "always-equal": Case("fail", adds, {"calc.py": always_equal}, "equals anything"),
            "planted-module": Case(
                "fail", function("import csv\nreturn not csv.reader"), {"csv.py": "reader = None"}
            ),
            "missing-output": Case("fail", reads),
            "malformed-output": Case("fail", reads, {"a.json": "{"}, "JSONDecodeError"),
            "script": Case(
                "pass",
                {"type": "python", "script": "c.py"},
                {"a": ""},
                answer="hi",
                files={
                    "c.py": "def check(ctx):\n"
                    "    return (ctx.answer, ctx.changed_files, ctx.steps[0]['kind'])"
                    " == ('hi', ['a'], 'PROMPT')"
                },
            ),
            "part": Case("partial", function("return 0.25")),
            "dict": Case("fail", function("return {'passed': False, 'detail': 'too few'}"), says="too few"),
            "broken": Case("task_error", function("x = 1\nreturn y"), says="line 3: NameError"),
            "odd-result": Case("task_error", function("return 'fail'"), says="must return"),
            "odd-credit": Case("task_error", function("return 5"), says="from 0 to 1"),
            "missing-module": Case("task_error", function("import no_such_module"), says="'no_such_module'"),
            "missing-program": Case(
                "task_error", function("import subprocess\nsubprocess.run(['no-such-program'])")
            ),
        },
    )
    assert results["part"]["credit"] == 0.25
    assert "left:  25" in results["wrong"]["actual"]


@needs("git")
def test_git(project):
    def git(result, kind, script, says="", **keys):
        return Case(result, {"type": f"git_{kind}", **keys}, script=script, says=says)

    def no_repository(kind, **keys):
        return git("fail", kind, "true", "no git repository", **keys)

    verify(
        project,
        {
            "clean": git("pass", "clean", COMMIT),
            "untracked": git(
                "fail", "clean", COMMIT + "touch b; git config status.showUntrackedFiles no", "'b'"
            ),
            "overlooked": git(
                "fail", "clean", COMMIT + "git update-index --assume-unchanged a; echo b > a", "overlook"
            ),
            "merging": git("fail", "clean", COMMIT + "git rev-parse HEAD > .git/MERGE_HEAD", "merge"),
            "monitor-is-not-run": git(
                "pass", "clean", COMMIT + "git config core.fsmonitor 'touch ran; false'"
            ),
            "damaged": git("fail", "clean", COMMIT + "echo x > .git/HEAD", "git failed"),
            "clean-none": no_repository("clean"),
            "branch": git(
                "pass", "branch", COMMIT + "git checkout -qb f/a", value="f/a", exists="main", absent="old"
            ),
            "other-branch": git("fail", "branch", COMMIT + "git branch dev", "on main", value="dev"),
            "branch-left": git("fail", "branch", COMMIT, absent="main"),
            "branch-none": no_repository("branch", value="main"),
            "log": git(
                "pass",
                "log",
                COMMIT,
                value="25 bugs",
                subjects=["Fix 25 bugs"],
                count=1,
                matches="^Fix",
                file="a",
            ),
            "log-lacks": git("fail", "log", COMMIT, "lacks", value="5 bugs"),
            "log-count": git("fail", "log", COMMIT, "1 commits, not 2", count=2),
            "log-unwanted": git("fail", "log", COMMIT, not_contains="Fix"),
            "log-no-ref": git("fail", "log", COMMIT, "git failed", ref="dev", count=1),
            "log-none": no_repository("log", count=1),
        },
    )
