import re
import shutil
import subprocess
import sys

import pytest

from tests.project import REPOSITORY, Project


# 0.2.0 shipped the same example as 0.1.0.
@pytest.mark.parametrize("example", ["examples/extension", "tests/examples/data/extension-0.1.0"])
def test_an_installed_package_adds_a_check_an_evaluator_a_hook_and_a_connector(tmp_path, example):
    project = Project(shutil.copytree(REPOSITORY / example, tmp_path / "project"))
    assert "unknown connector 'parrot'" in project.cli("run", "--agent", "polly", code=2).stderr

    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    install = [sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path / "site", project.root]
    subprocess.run(install, check=True, capture_output=True)
    project.env["PYTHONPATH"] = str(tmp_path / "site")

    trial = project.trial(agent="polly")
    assert (trial["verdict"], trial["score"]) == ("pass", 0.5)
    assert trial["dimensions"]["process"]["detail"] == "1 of 2 calls were new"
    assert [check["type"] for check in trial["dimensions"]["outcome"]["checks"]] == [
        "word_count",
        "answer_matches",
    ]
    assert project.trial(agent="noop")["verdict"] == "fail"

    project.agent("polly", connector="parrot", params={"time": 2})
    assert "the nearest valid key is 'times'" in project.cli("run", "--agent", "polly", code=2).stderr


def test_the_samples_in_the_manual_work_as_written(project):
    manual = (REPOSITORY / "docs/extending.md").read_text(encoding="utf-8")
    project.write("site/samples.py", "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    project.write("site/samples-1.dist-info/METADATA", "Name: samples\nVersion: 1\n")
    project.write(
        "site/samples-1.dist-info/entry_points.txt", "[agentgauge.task_formats]\nquiz = samples:Quiz\n"
    )
    project.env["PYTHONPATH"] = str(project.root / "site")
    project.agent("echo", connector="samples:Echo")
    project.task("long", [{"type": "samples:ShortAnswer", "value": 2}], prompt="one two three")
    project.write("tasks/quiz/question.txt", "Paris")
    project.write("tasks/quiz/answer.txt", "Paris\n")
    verdicts = {trial["task"]: trial["verdict"] for trial in project.run(agent="echo")["trials"]}
    assert verdicts == {"long": "fail", "quiz": "pass"}
