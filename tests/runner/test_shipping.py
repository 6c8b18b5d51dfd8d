import os
import shutil

from agentgauge.cluster.shipping import pack_task, unpack


def test_a_task_that_links_to_shared_files_passes_on_a_machine_without_them(project):
    project.write("common/hidden/test_a.py", "def test_a(): assert open('a.txt').read() == 'a'")
    project.write("common/fixtures/a.txt", "a")
    (project.root / "common/fixtures/again").symlink_to("a.txt")
    task = project.task(checks=[{"type": "pytest", "hidden": "hidden"}])
    for name in ("hidden", "fixtures"):
        (task / name).symlink_to(f"../../common/{name}")
    archive = pack_task(task)
    for folder in ("common", "tasks"):
        shutil.rmtree(project.root / folder)
    unpack(archive, task)
    assert os.readlink(task / "fixtures/again") == "a.txt"
    assert project.trial(agent="noop")["verdict"] == "pass"


def test_a_link_among_the_fixtures_brings_nothing_along(project, tmp_path):
    task = project.task(files={"fixtures/a.txt": "a"})
    (task / "fixtures/out").symlink_to(project.write("secret.txt", "not for the agent"))
    assert b"not for the agent" not in pack_task(task)
