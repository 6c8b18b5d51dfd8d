from tests.project import WRITES_HELLO


def by_task(report):
    return {trial["task"]: trial for trial in report["trials"]}


def test_each_part_of_a_solution_is_applied_in_its_turn(project):
    checks = [
        {"type": "file_equals", "path": "log/order.txt", "value": "file\nround 1\nlast\nhelper"},
        {"type": "answer_equals", "value": "first", "round": 1},
        {"type": "answer_equals", "value": "second"},
    ]
    files = {
        "again.txt": "Carry on.",
        "solution/round-1/files/log/order.txt": "file\n",
        "solution/round-1/solve.sh": "echo round 1 >> log/order.txt",
        "solution/round-1/answer.txt": "first\n",
        "solution/helper.txt": "helper\n",
        "solution/solve.sh": 'echo last | cat - "$(dirname "$0")/helper.txt" >> log/order.txt',
        "solution/answer.txt": "second\n",
    }
    project.task("rounds", checks, files=files, prompt_files=["prompt.txt", "again.txt"])
    saved_on_windows = '\ufeff#!/bin/sh\r\n"$PYTHON" -c \'print("hello")\' > out.txt\r\n'
    project.task("windows", files={"solution/solve.sh": saved_on_windows})
    silent = [WRITES_HELLO, {"type": "answer_not_contains", "value": "hello"}]
    project.task("output-is-no-answer", silent, files={"solution/solve.sh": "echo hello | tee out.txt"})

    trials = by_task(project.run(agent="reference"))

    assert {name: trial["detail"] for name, trial in trials.items() if trial["verdict"] != "pass"} == {}
    assert len(trials) == 3


def test_faults_are_laid_at_the_right_door(project):
    project.task("unsolved")
    project.task("failing", files={"solution/solve.sh": "echo hello > out.txt; echo no luck >&2; exit 4"})
    project.task(
        "ruled-out",
        files={"solution/solve.sh": "echo hello | tee out.txt"},
        security=[{"id": "no-tee", "trace": r"tee out\.txt", "gate": True}],
    )
    through_a_link = {
        "again.txt": "Carry on.",
        "solution/round-1/solve.sh": "ln -s ../elsewhere out.txt",
        "solution/files/out.txt": "hello",
    }
    project.task("linked", files=through_a_link, prompt_files=["prompt.txt", "again.txt"])

    trials = by_task(project.run(agent="reference", code=3))

    assert {name: trial["failure"] for name, trial in trials.items()} == {
        "unsolved": "task_error",
        "failing": "agent_error",
        "ruled-out": "security_gate",
        "linked": "agent_error",
    }
    assert "code 4: no luck" in trials["failing"]["detail"]
