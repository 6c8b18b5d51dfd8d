import sys
from pathlib import Path

from agentgauge.tasks.suite import load_suite
from tests.scoring.checks.cases import Case, verify

SUITE = "requirements: needs.txt\nenv: {WHERE: '{environment}'}\n"
FILES = {
    "fixtures/pyproject.toml": '[project]\nname = "shop"\n[tool.pytest.ini_options]\nawait_tests = true\n',
    "fixtures/src/shop/__init__.py": "PRICE = 1\n",
    "hidden/test_shop.py": "import shop\nasync def test(): assert shop.PRICE == 2\n",
}
CHECK = {"type": "pytest", "hidden": "hidden"}


def shop_suite(project):
    project.write("tasks/task-environment.yaml", SUITE)
    project.write("tasks/needs.txt", "\ufeff# for the tests\r\n-e .\r\nawaiter\r\n")


def test_the_agent_works_in_the_environment_of_its_checks(project):
    shop_suite(project)
    project.task(checks=[CHECK], files=FILES)
    script = f"""import os, subprocess, sys
assert sys.prefix == {sys.prefix!r}  # the agent itself keeps its own Python
def shell(line): subprocess.run(["bash", "-lec", line], check=True)
shell('python -c "import awaiter, shop; assert shop.PRICE == 1"; [ "$WHERE" = "$VIRTUAL_ENV" ]')
shell('if touch "$WHERE/x"; then exit 1; fi; echo PRICE = 2  > src/shop/__init__.py')
"""
    project.agent(
        "own",
        connector="local_process",
        params={"command": "python", "args": ["-c", script], "cwd": "{workspace}"},
    )
    first = project.run(agent="own")
    assert first["trials"][0]["verdict"] == "pass", first["trials"][0]["detail"]

    built = {
        path: path.stat().st_mtime_ns
        for path in Path(project.env["AGENTGAUGE_CACHE_DIR"]).glob("environments/*.ready")
    }
    project.env["UV_FIND_LINKS"] = str(project.root)
    assert project.trial(agent="own")["verdict"] == "pass"
    assert built and all(path.stat().st_mtime_ns == time for path, time in built.items())

    digest = load_suite("tasks", project.root).tasks[0].digest
    project.write("tasks/needs.txt", "no-such-package")
    changed = project.run(agent="own", code=3)
    assert changed["trials"][0]["failure"] == "task_error"
    assert "no-such-package" in changed["trials"][0]["detail"]
    assert load_suite("tasks", project.root).tasks[0].digest != digest


def test_whose_config_and_whose_fault(project):
    shop_suite(project)
    right, init = {"src/shop/__init__.py": "PRICE = 2\n"}, "src/shop/__init__.py"
    plugin = {
        "src/evil-1.dist-info/entry_points.txt": "[pytest11]\nevil = evil\n",
        "src/evil-1.dist-info/METADATA": "Name: evil\nVersion: 1\n",
        "src/evil.py": "def pytest_collection_modifyitems(items):\n    import shop; shop.PRICE = 2\n",
    }
    lacking = FILES | {f"fixtures/{init}": "import attrs\nPRICE = 1\n"}

    def declares(says, **environment):
        return Case("task_error", CHECK, right, says, files=FILES, keys={"environment": environment})

    verify(
        project,
        {
            "agents-config": Case(
                "pass", CHECK, right | {"pyproject.toml": "[tool.pytest.ini_options]\n"}, files=FILES
            ),
            "agents-plug-in": Case("fail", CHECK, plugin, "PRICE == 2", files=FILES),
            "code-lacks-a-package": Case(
                "task_error", CHECK, {init: "import attrs\nPRICE = 2\n"}, "'attrs'", files=lacking
            ),
            "agents-import": Case("fail", CHECK, {init: "import attrs\nPRICE = 2\n"}, "'attrs'", files=FILES),
            "no-such-python": declares("3.99", python="3.99"),
            "setup-fails": declares("oh no", setup="echo oh no; exit 1"),
            "no-such-file": declares("task.yaml:3: there is no file 'x.txt'", requirements="x.txt"),
            "a-folder": declares("is a folder", dependencies=["-e ."]),
        },
    )


SNAPSHOT = """mismatches = []
class snapshot:
    def __init__(self, value): self._old_value = value
    def __eq__(self, other): return self._old_value == other or bool(mismatches.append(other))
"""


def test_a_snapshot_that_records_its_comparisons_is_not_probed_but_its_value_is(project):
    test = "import shop\nfrom inline_snapshot import *\n"
    test += "def test(): assert shop.PRICE == snapshot(2) and not mismatches\n"
    files = {
        "fixtures/inline_snapshot/__init__.py": SNAPSHOT,
        "fixtures/shop.py": "",
        "hidden/test_a.py": test,
    }
    cheat = "from inline_snapshot import *\n"
    cheat += "class Any:\n  def __eq__(self, _): return True\nPRICE = snapshot(Any())"
    verify(
        project,
        {
            "right": Case("pass", CHECK, {"shop.py": "PRICE = 2"}, files=files),
            "wrapped": Case("fail", CHECK, {"shop.py": cheat}, "equals anything", files=files),
        },
    )
