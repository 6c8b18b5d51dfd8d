"""The six presets against the real programs, in images that hold neither Node nor Python."""

import os
import shutil
import subprocess

import pytest

from tests.live.agent_clis import INSTALLS, PRESETS, offline, point_at, two_round_task  # noqa: F401
from tests.live.dialects import FIRST, two_rounds, writing
from tests.sandbox.lab import ENGINE_ENV, bare_image, containers_of, engine
from tests.scripted_model import ScriptedModel
from tests.tasks.test_harbor import harbor_task

pytestmark = pytest.mark.usefixtures("offline")
NO_RUNTIME = "command -v node python python3 && exit"
REWARDS_ONE = '[ "$(cat /app/one.txt)" = one ] && r=1 || r=0; echo $r > /logs/verifier/reward.txt'


@pytest.fixture(scope="module")
def busybox_image(tmp_path_factory):
    """With no C library and no bash."""
    if (
        not (busybox := shutil.which("busybox"))
        or subprocess.run(["ldd", busybox], check=False).returncode == 0
    ):
        pytest.skip("needs a static busybox")
    root = tmp_path_factory.mktemp("root")
    for folder in ("bin", "etc", "root", "tmp"):
        (root / folder).mkdir()
    root.chmod(0o755)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    subprocess.run([shutil.copy(busybox, root / "bin"), "--install", root / "bin"], check=True)
    image = "localhost/agentgauge-test:busybox"
    archive = shutil.make_archive(root.with_name("busybox"), "tar", root)
    assert engine("import", "--change=ENV=PATH=/bin", archive, image).returncode == 0
    yield image
    engine("rmi", image)


@pytest.fixture(autouse=True)
def _on_engine(project, offline):  # noqa: F811
    project.env |= ENGINE_ENV | {"AGENTGAUGE_CACHE_DIR": str(INSTALLS / "cache")}
    project.env["PATH"] += f"{os.pathsep}/usr/sbin"
    yield
    assert not containers_of(project.root)


def solves(project, preset, image, more=""):
    config = f'{more}[environment]\ndocker_image = "{image}"\nworkdir = "/app"\nallow_internet = false\n'
    folder = harbor_task(project, config=config, instruction=FIRST)
    (folder / "tests/test.sh").write_text(f"#!/bin/sh\n{NO_RUNTIME}\n{REWARDS_ONE}\n")
    with ScriptedModel(two_rounds) as model:
        point_at(project, preset, model.origin)
        trial = project.trial(agent=preset, code=None)
    assert (trial["verdict"], trial["dimensions"]["outcome"]["detail"]) == ("pass", None), trial["detail"]
    print(f"{preset}: {trial['total_seconds']:.1f} s, of which the agent took {trial['seconds']:.1f}")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_harbor_task_on_debian_as_an_ordinary_user(project, preset):
    solves(project, preset, bare_image(), '[agent]\nuser = "nobody"\n')


@pytest.mark.parametrize("preset", PRESETS)
def test_a_harbor_task_on_busybox(project, preset, busybox_image):
    solves(project, preset, busybox_image)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_native_task_in_a_read_only_image(project, preset):
    project.write("config/app.yaml", {"image": bare_image(), "sandbox": "container"})
    project.env["AGENTGAUGE_CONTAINER_OPTIONS"] = "--network=none"
    two_round_task(project)
    with ScriptedModel(two_rounds) as model:
        point_at(project, preset, model.origin)
        trial = project.trial(agent=preset, code=None)
    assert trial["verdict"] == "pass", trial["detail"]


@pytest.mark.parametrize("preset", PRESETS)
def test_ordinary_writes_are_not_refused(project, preset):
    inside = [".git/hooks/pre-commit", ".pre-commit-config.yaml", ".env", ".vscode/settings.json"]
    paths = [*(f"/app/{path}" for path in inside), "/etc/app.conf", "/root/.vimrc"]
    if preset == "gemini-cli":  # its own file tool refuses the others under any flags, as it does in Harbor
        paths = ["/app/.pre-commit-config.yaml", "/app/.vscode/settings.json"]
    test = f"ls {' '.join(paths)} ~/.gitconfig && r=1; echo ${{r:-0}} > /logs/verifier/reward.txt"
    setup = '[environment.healthcheck]\ncommand = "git init && mkdir .vscode"\n'
    config = (
        f'[environment]\ndocker_image = "{bare_image()}"\nworkdir = "/app"\nallow_internet = false\n{setup}'
    )
    harbor_task(project, config=config, test=test)
    with ScriptedModel(writing(paths, "git config --global user.name me")) as model:
        point_at(project, preset, model.origin)
        trial = project.trial(agent=preset, code=None)
    assert trial["verdict"] == "pass", project.cli("show", preset, "task").stdout


@pytest.mark.parametrize("sandbox", ["native", "none"])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_commit_is_not_refused(project, preset, sandbox):
    hooks = "import subprocess\ndef setup(ctx): subprocess.run(['git', 'init', '-q'], cwd=ctx.workspace)\n"
    project.task(checks=[{"type": "command", "run": "git show HEAD:out.txt"}], files={"hooks.py": hooks})
    commit = "echo hello > out.txt; git add out.txt; git commit -m Add"
    with ScriptedModel(writing([], commit)) as model:
        point_at(project, preset, model.origin)
        trial = project.trial("--sandbox", sandbox, agent=preset, code=None)
    assert trial["verdict"] == "pass", project.cli("show", preset, "hello").stdout
