import pytest

from agentgauge.model.errors import UsageError
from agentgauge.model.task import BrokenTask
from agentgauge.tasks.selection import select
from agentgauge.tasks.suite import load_suite


def load(project):
    return load_suite("tasks", project.root)


def problems(project):
    (task,) = load(project).tasks
    return [f"{found.file.name}:{found.line}: {found.cause}" for found in task.problems]


def test_every_problem_of_a_task_is_listed_with_file_and_line(project):
    project.task(
        files={
            "task.yaml": "title: x\ntimeout: 5\nsecurity:\n  - {id: a, trace: '(', gate: true}\n",
            "ground_truth.json": '{"checks": [\n{"type": "file_exist"},\n'
            '\t{"type": "file_equals", "path": "../x",\n"valeu": 1}]}',
            "hooks.py": "def setup(ctx):\n    return (\n",
        }
    )
    assert [line.split(": ")[0] for line in problems(project)] == [
        *("task.yaml:2", "task.yaml:4"),
        *("ground_truth.json:2", "ground_truth.json:3", "ground_truth.json:3", "ground_truth.json:4"),
        "hooks.py:2",
    ]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"ground_truth.json": {"checks": []}}, "no check can earn credit"),
        (
            {"ground_truth.json": {"checks": [{"type": "file_exists", "path": "a", "guard": True}]}},
            "earn credit",
        ),
        (
            {"ground_truth.json": {"checks": [{"type": "file_exists", "path": "a", "weight": 0}]}},
            "earn credit",
        ),
        ({"prompt.txt": " \n"}, "the prompt is empty"),
        ({"task.yaml": "prompt_files: [prompt.txt, two.txt]"}, "two.txt does not exist"),
        ({"hooks.py": "def set_up(ctx): pass"}, "defines none of the hook functions"),
        ({"fixtures": "a file"}, "should be a folder"),
    ],
)
def test_a_task_that_cannot_work_does_not_load(project, files, cause):
    project.task(files=files)
    (problem,) = problems(project)
    assert cause in problem


def test_saving_in_another_style_keeps_the_digest_and_a_change_of_meaning_does_not(project):
    folder = project.task(prompt="one\ntwo\n", files={"fixtures/a.txt": "a"})
    digests = [load(project).tasks[0].digest]
    (folder / "prompt.txt").unlink()
    for path, content in {
        "Prompt.TXT": "\ufeffone\r\ntwo\r\n",
        "task.yaml": "Title: another\r\n",
        "ground_truth.json": '\ufeff{"Checks":[{"value":"hello","Path":"out.txt","type":"File_Equals"}]}',
        "fixtures/__pycache__/a.pyc": "x",
        "solution/answer.txt": "x",
    }.items():
        project.write(f"tasks/hello/{path}", content)
    assert load(project).tasks[0].digest == digests[0]
    for path in ("fixtures/a.txt", "hidden/test_a.py", "Prompt.TXT"):
        project.write(f"tasks/hello/{path}", "changed")
        digests.append(load(project).tasks[0].digest)
    assert len(set(digests)) == 4


def test_the_digest_sees_through_links_and_not_the_empty_folders_that_git_drops(project):
    folder = project.task()
    for link, file in (("hidden", "shared/tests/test_a.py"), ("check.py", "shared/check.py")):
        target = project.write(file, "old")
        (folder / link).symlink_to(target.parent if link == "hidden" else target)
    before = load(project).tasks[0].digest
    (folder / "fixtures/empty").mkdir(parents=True)
    digests = {before, load(project).tasks[0].digest}
    assert len(digests) == 1
    for file in ("shared/tests/test_a.py", "shared/check.py"):
        project.write(file, "new")
        digests.add(load(project).tasks[0].digest)
    assert len(digests) == 3


def test_two_tasks_cannot_share_an_id(project):
    project.task("a", id="same")
    project.task("b", id="same")
    assert [isinstance(task, BrokenTask) for task in load(project).tasks] == [False, True]


@pytest.fixture
def suite(project):
    for name in ("t1", "t2", "t10", "group/u", "7"):
        project.task(name, tags=["Odd"] if name in ("t1", "7") else [])
    return load(project)


@pytest.mark.parametrize(
    ("wanted", "tags", "chosen"),
    [
        ([], [], ["7", "u", "t1", "t2", "t10"]),
        (["2,4-5"], [], ["u", "t2", "t10"]),
        (["t1*", "2"], [], ["u", "t1", "t10"]),
        (["7， t2"], [], ["7", "t2"]),
        (["t*"], ["odd"], ["t1"]),
    ],
)
def test_selection(suite, wanted, tags, chosen):
    assert [task.id for task in select(suite, wanted, tags)] == chosen


@pytest.mark.parametrize(
    ("wanted", "tags"), [(["t1", "t3"], []), (["4-6"], []), ([], ["od"]), (["u"], ["odd"])]
)
def test_a_word_that_matches_nothing_is_an_error(suite, wanted, tags):
    with pytest.raises(UsageError):
        select(suite, wanted, tags)


def test_checks_take_the_keys_that_a_newcomer_would_guess(project):
    checks = [
        {"type": "python", "path": "check.py"},
        {"type": "command", "run": "cat out.txt", "value": "hello"},
        {"type": "file_equals", "path": "{workspace}/out.txt", "value": "hello"},
    ]
    project.task(checks=checks, files={"check.py": "def check(ctx): ..."})
    wrong = [{"type": "tool_called", "tool": "a"}, {"type": "command", "run": "cat {workspace}/out.txt"}]
    project.task("wrong", checks=wrong)
    good, broken = load(project).tasks
    assert (good.checks[0].script, good.checks[1].stdout, good.checks[2].path) == (
        "check.py",
        "hello",
        "out.txt",
    )
    causes = "\n".join(problem.cause for problem in broken.problems)
    assert "unknown key 'tool'; the nearest valid key is 'value'" in causes
    assert "takes no placeholders" in causes
