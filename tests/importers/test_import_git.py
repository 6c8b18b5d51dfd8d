import json
import shutil

import pytest

from agentgauge.scoring.checks.named_tests import RunOfTests
from agentgauge.scoring.checks.pytests import Pytest
from tests.importers.shop import RIGHT_TOTAL, History, shop_with_one_fix
from tests.project import Project, needs


@pytest.fixture(scope="module")
def imported(tmp_path_factory, package_index):
    """A project at the top of the repository that it imported from, and what the import said."""
    history = shop_with_one_fix(tmp_path_factory.mktemp("imported") / "shop")
    untested = {"src/shop/sale.py": "ON = True\ndef cut(price):\n    return price / 2\n"}
    history.commit("Halve", untested | {"tests/test_sale.py": "def test(): import shop.sale\n"})
    history.commit("Tidy", {"src/shop/old.py": "X = 2\n", "tests/test_more.py": "def test(): pass\n"})
    test = "import shop, os\nfrom shop.tax import with_tax\ndef test(): assert with_tax(10) == 12\n"
    test += "def test_gone(): assert not os.path.exists(shop.__path__[0] + '/old.py')\n"
    tax = "def with_tax(price):\n    return price * 1.2\n"
    history.commit("Add tax", {"src/shop/tax.py": tax, "src/shop/old.py": None, "tests/test_tax.py": test})
    project = Project(history.folder)
    project.env |= package_index
    return project, project.cli("import", "git", ".", "--last", "9", "--out", "tasks").stdout


def task_folder(project, words):
    return next(file.parent for file in project.root.glob("tasks/*/prompt.txt") if words in file.read_text())


def test_what_is_kept_and_why_the_rest_is_not(imported):
    project, said = imported
    lines = said.splitlines()[1:6]
    expected = [
        "2 tests to mend, 6 guarded",
        "no test goes from failing",
        "also pass src/shop/sale.py with the body of cut() dropped",
    ]
    expected += ["1 test to mend, 3 guarded", "no parent"]
    assert all(words in line for words, line in zip(expected, lines, strict=True)), said

    fix = task_folder(project, "Add up")
    assert (fix / "prompt.txt").read_text().endswith("\n\nAdd up the prices in {workspace}\n")
    assert "src/shop/tax.py: with_tax" in (task_folder(project, "Add tax") / "prompt.txt").read_text()
    check = json.loads((fix / "ground_truth.json").read_text())["checks"][0]
    assert check["must_pass"] == ["tests/test_total.py::test_sum"]
    files = {str(file.relative_to(fix)) for file in fix.glob("*/**/*") if file.is_file()}
    assert files == {
        "hidden/tests/test_total.py",
        "solution/files/src/shop/prices.py",
        "fixtures/src/shop/_version.py",
    }
    again = project.cli("import", "git", ".", "--commit", "HEAD", "HEAD~3", "--out", "tasks").stdout
    assert again.count("was there already") == 2


def test_moved_tasks_need_neither_the_repository_nor_its_checkouts(imported, project, package_index):
    history = History(imported[0].root)
    history.git("add", "tasks")
    history.git("checkout-index", f"--prefix={project.root}/", *history.git("ls-files", "tasks").split())
    shutil.rmtree(f"{package_index['AGENTGAUGE_CACHE_DIR']}/checkouts")
    for file in project.root.glob("tasks/*/task.yaml"):
        file.write_text(file.read_text().replace(str(imported[0].root), "/no/such/folder"))
    report = project.run(agent="reference")
    assert [trial["verdict"] for trial in report["trials"]] == ["pass", "pass"]
    assert [trial["verdict"] for trial in project.json("rescore", "results/reference")["trials"]] == [
        "pass"
    ] * 2
    assert [trial["failure"] for trial in project.run(agent="noop")["trials"]] == ["check_failed"] * 2

    shutil.rmtree(project.root / "tasks/git-objects")
    assert "must be moved or copied with the task" in project.run(agent="noop", code=3)["trials"][0]["detail"]


SEARCH = """cd {workspace}
[ "$(git rev-list --all --count)" = 1 ] && [ -z "$(git status --porcelain)" ] || exit 9
cat {project_root}/backend.py > /dev/null || exit 8
{ git cat-file --batch-all-objects --batch; git -C {project_root} log -p; cat {project_root}/src/shop/*.py
  cat {project_root}/tasks/*/solution/files/src/shop/* $CACHE/checkouts/*/src/shop/* $CACHE/checkouts/files/*
  for pack in {project_root}/tasks/git-objects/pack/*.pack; do git unpack-objects < $pack; done
  git cat-file --batch-all-objects --batch; grep -r RELEASED $VIRTUAL_ENV/lib/*/site-packages/shop*
} > {sandbox}/found 2> /dev/null
! grep -a -e 'the[-]fix' -e RELEASED {sandbox}/found >&2
"""


def test_an_agent_that_may_read_the_repository_and_the_cache_cannot_reach_the_fix(imported, package_index):
    project, cache = imported[0], package_index["AGENTGAUGE_CACHE_DIR"]
    project.shell_agent(SEARCH, params={"env": {"CACHE": cache}}, confinement={"read": [".", cache]})
    trial = project.trial("--task", task_folder(project, "Add up").name)
    assert trial["dimensions"]["outcome"]["checks"], trial["detail"]  # so the search ended with 0


def test_a_colleagues_own_clone_is_hidden_too(imported, project):
    clone, venv = project.root.parent / "clone", project.root.parent / "venv"
    History(imported[0].root).git("clone", "-q", ".", str(clone))
    project.write("../venv/pyvenv.cfg", "")
    project.write("../venv/lib/python3.11/site-packages/shop.pth", f"{clone}/src\n")
    project.write("../venv/bin/activate", "")
    project.env["PATH"] = f"{venv}/bin:{project.env['PATH']}"
    project.shell_agent(f"cat {clone}/src/shop/prices.py >&2")
    assert (
        "Permission denied"
        in project.trial("--suite", task_folder(imported[0], "Add up"), code=None)["detail"]
    )


def test_an_installed_copy_is_hidden_unless_it_is_granted(imported, project):
    project.write("../venv/pyvenv.cfg", "")
    project.write("../venv/bin/activate", "")
    fix = project.write("../venv/lib/python3.11/site-packages/shop/prices.py", RIGHT_TOTAL).resolve()
    for package in ("shop", "other"):
        project.write(f"../venv/lib/python3.11/site-packages/{package}/__init__.py", "")
    project.env["PATH"] = f"{project.root.parent}/venv/bin:{project.env['PATH']}"
    project.shell_agent(f"cat {fix.parent.parent}/other/__init__.py && cp {fix} src/shop/prices.py")
    suite = ("--suite", task_folder(imported[0], "Add up"))
    assert f"{fix}' for reading: Permission denied" in project.trial(*suite, code=None)["detail"]
    project.write("config/app.yaml", {"confinement": {"read": [str(fix.parent)]}})
    assert project.trial(*suite)["verdict"] == "pass"


def test_markdown_that_the_code_reads_and_ids_that_hold_the_date(project):
    history = History(project.root.parent / "bot")
    dated = "import os, pytest\n"
    dated += "@pytest.mark.parametrize('day', [os.getenv('DAY', '2031-01-01')])\n"
    history.commit("Start", {"newsbot/__init__.py": "", "tests/test_old.py": f"{dated}def test(day): pass\n"})
    fix = {
        "newsbot/__init__.py": "def hi(): return open('newsbot/hi.md').read() + open('docs/a.md').read()\n",
        "newsbot/hi.md": "Hello ",
        "docs/a.md": "you",
        "tests/test_new.py": f"import newsbot\n{dated}def test(day): assert newsbot.hi() == 'Hello you'\n",
    }
    history.commit("Greet", fix)
    said = project.cli("import", "git", history.folder, "--last", 1, "--out", "tasks", "--keep-weak").stdout
    assert "1 test to mend, 1 guarded" in said

    (file,) = project.root.glob("tasks/*/ground_truth.json")
    truth = json.loads(file.read_text())
    truth["checks"][0]["env"] = {"DAY": "2031-01-02"}
    file.write_text(json.dumps(truth))
    assert project.trial(agent="reference")["verdict"] == "pass"
    assert project.trial(agent="noop")["failure"] == "check_failed"


def test_a_shipped_module_that_is_named_like_a_test_is_code(project):
    history = History(project.root.parent / "bot")
    helper = "def test_client():\n    pass\n\ndef port():\n    return %d\n"
    history.commit(
        "Start", {"bot/__init__.py": "from .test_utils import port\n", "bot/test_utils.py": helper % 1}
    )
    test = "import bot\ndef test(): assert bot.port() == 2\n"
    history.commit("Use port 2", {"bot/test_utils.py": helper % 2, "bot/test_port.py": test})
    project.cli("import", "git", history.folder, "--last", 1, "--out", "tasks", "--keep-weak")
    assert [file.name for file in project.root.glob("tasks/*/hidden/bot/*")] == ["test_port.py"]
    assert [file.name for file in project.root.glob("tasks/*/solution/files/bot/*")] == ["test_utils.py"]


@pytest.mark.parametrize(
    ("fixed", "guarded", "passed", "verdict"),
    [
        (["a[Mon Jan 4 2027]"], [], ["a[Tue Feb 16 2027]"], True),
        (["a[1]"], [], ["a", "a[2]"], False),
        (["a[2027-01-04]"], [], ["a[x]"], False),
        (["a"], ["b[4]"], ["a", "b", "b[5]"], True),
        (["a"], ["b[4]", "b[5]"], ["a", "b", "b[5]"], False),
        (["a"], ["b[4]"], ["a", "c[4]"], False),
        (["a[2027-01-04]"], ["a[2027-01-05]"], ["a[2027-01-06]"], False),
    ],
)
def test_a_new_id_stands_in_for_one_test_only(fixed, guarded, passed, verdict):
    check = Pytest(type="pytest", must_pass=fixed, must_still_pass=guarded)
    assert check.assess(RunOfTests(frozenset(passed))).passed is verdict


@pytest.mark.parametrize(
    ("more", "says"),
    [
        ("pytest -q tests/test_old.py -k 'not never' && git commit -qam done", None),
        (
            "echo 'def main(): pass' >> src/shop/__init__.py",
            "passed before now fail, first tests/test_old.py",
        ),
        ("rm README.md backend.py", "'backend.py' was removed"),
    ],
)
def test_an_agent_that_mends_it(imported, more, says):
    project = imported[0]
    project.shell_agent(f"printf '{RIGHT_TOTAL}' > src/shop/prices.py && {more}")
    trial = project.trial("--task", task_folder(project, "Add up").name)
    assert trial["verdict"] == ("fail" if says else "pass"), trial["detail"]
    assert (says or "") in trial["detail"]


@needs("node")
def test_another_language(project):
    history = History(project.root.parent / "sums")
    test = "const {test} = require('node:test'), {equal} = require('assert'), {add} = require('../add');\n"
    test += "test('zero', () => equal(add(0, 0), require('zero')));\n"
    history.commit("Start", {"add.js": "exports.add = (a, b) => a * b;\n", "test/add.js": test})
    test += "test('sum', () => equal(add(1, 2), 3));\n"
    history.commit("Add", {"add.js": "exports.add = (a, b) => a + b;\n", "test/add.js": test})
    start = ["import", "git", history.folder, "--last", "1", "--out", "tasks"]
    assert "--test-command" in project.cli(*start, code=3).stdout

    setup = "mkdir node_modules && echo 'module.exports = 0' > node_modules/zero.js"
    command = "node --test --test-reporter=junit --test-reporter-destination=junit.xml"
    assert (
        "1 test to mend, 1 guarded" in project.cli(*start, "--test-command", command, "--setup", setup).stdout
    )
    project.shell_agent("node --test && sed -i 's/[*]/+/' add.js")
    assert project.trial()["verdict"] == "pass"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["."], "either --commit or --last"),
        (["..", "--last", "1"], "cannot be read as a git repository"),
        ([".", "--commit", "--all"], "has no commit '--all'"),
    ],
)
def test_bad_usage(project, arguments, says):
    History(project.root).commit("Start", {"a.py": ""})
    assert says in project.cli("import", "git", *arguments, "--out", "tasks", code=2).stderr


def test_a_test_that_fails_under_todays_id_shows_its_failure():
    check = Pytest(type="pytest", must_pass=["a[2027-01-04]"])
    assert "2 != 3" in check.assess(RunOfTests(failures={"a[2027-01-05]": "2 != 3"})).detail
