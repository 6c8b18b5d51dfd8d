"""A working agent works in the sandbox with a newcomer's config, or the run stops with the fix."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import dotenv
import pytest

from agentgauge.sandbox.denials import denied_paths
from tests.project import needs

KEY = "sk-" + "made0up1key2" * 3
PASSES_KEY = {"env": {"OPENAI_API_KEY": "${OPENAI_API_KEY}"}}
IN_PROJECT = {"cwd": "{project_root}"}
PACKAGE = f"""\
import os, pathlib
from dotenv import load_dotenv
import dependency
load_dotenv()
assert os.environ["OPENAI_API_KEY"].endswith("{KEY[-5:]}")
print(pathlib.Path(PROMPTS, "system.md").read_text(), os.environ["MODEL"])
"""
PYPROJECT = """\
[project]
name = "bot"
version = "0"
requires-python = ">=3.9"
"""
ENV_FILE = f"""\ufeff# the old one: {KEY}\r
MODEL=small  # or {KEY}
export GREETING="it's \\"so\\"
good"
ADDRESS=http://${{MODEL}}.test/v1
OPENAI_API_KEY={KEY}
DB_PASSWORD='plain words'
COPY=with plain words
DATABASE_URL=postgres://app:hunter2@db/app
LEVEL=file
a stray line
"""


def install_dependencies(environment):
    (packages,) = environment.glob("lib/python*/site-packages")
    shutil.copytree(Path(dotenv.__file__).parent, packages / "dotenv")
    (packages / "dependency.py").touch()
    return packages


def make_package(project, folder=".", prompts="pathlib.Path(__file__).parents[1] / 'prompts'"):
    project.task(checks=[{"type": "answer_equals", "value": "hello from small"}])
    project.write(f"{folder}/bot/__init__.py", "")
    project.write(f"{folder}/bot/__main__.py", PACKAGE.replace("PROMPTS", prompts))
    project.write("prompts/system.md", "hello from")
    project.write(".env", f"MODEL=small\nOPENAI_API_KEY={KEY}\n")
    project.write("pyproject.toml", PYPROJECT)


def make_environment(project):
    venv.create(project.root / ".venv", symlinks=True)
    return install_dependencies(project.root / ".venv")


def last_trial(project, command, *args, code=0, **params):
    project.agent("bot", connector="local_process", params={"command": command, "args": args, **params})
    return project.run(agent="bot", code=code)["trials"][-1]


def on_the_host(project, *command):
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


def test_a_package_with_its_own_environment_passes(project, namespaces):
    make_package(project)
    make_environment(project)
    assert last_trial(project, ".venv/bin/python", "-m", "bot", **PASSES_KEY)["verdict"] == "pass"


def test_an_editable_package_reads_the_prompts_beside_src(project):
    make_package(project, "src", "pathlib.Path(__file__).parents[2] / 'prompts'")
    packages = make_environment(project)
    fix = last_trial(project, ".venv/bin/python", "-m", "bot", code=3, **PASSES_KEY)["detail"]
    assert 'env: {PYTHONPATH: "{project_root}/src"}' in fix
    (packages / "bot.pth").write_text(str(project.root / "src"))
    origin = {"url": project.root.as_uri(), "dir_info": {"editable": True}}
    project.write(packages / "bot-0.dist-info/direct_url.json", origin)
    assert last_trial(project, ".venv/bin/python", "-m", "bot", **PASSES_KEY)["verdict"] == "pass"


@needs("uv")
def test_uv_run_passes_once_the_project_is_synced(project):
    make_package(project)
    stopped = last_trial(project, "uv", "run", "python", "-m", "bot", code=3, **PASSES_KEY)
    assert "`uv sync`" in stopped["detail"]
    on_the_host(project, "uv", "sync", "--offline")
    install_dependencies(project.root / ".venv")
    assert last_trial(project, "uv", "run", "python", "-m", "bot", **PASSES_KEY)["verdict"] == "pass"


@needs("poetry")
def test_poetry_run_uses_the_environment_in_the_users_home(project):
    make_package(project)
    project.write("pyproject.toml", PYPROJECT + "[tool.poetry]\npackage-mode = false\n")
    environment = Path(on_the_host(project, "poetry", "run", "python", "-c", "import sys; print(sys.prefix)"))
    assert environment.is_relative_to(project.env["HOME"])
    install_dependencies(environment)
    trial = last_trial(project, "poetry", "run", "python", "-m", "bot", **PASSES_KEY, **IN_PROJECT)
    assert trial["verdict"] == "pass"


def test_each_slip_in_the_config_stops_the_run_with_its_fix(project):
    make_package(project, prompts="'prompts'")
    make_environment(project)
    project.write("main.py", "")
    slips = [
        (["python", "main.py"], {}, "write its script as {project_root}/main.py"),
        (["python", "-m", "bot"], {}, "start the agent with .venv/bin/python"),
        ([".venv/bin/python", "-m", "bot"], {}, 'add env: {OPENAI_API_KEY: "${OPENAI_API_KEY}"}'),
        ([".venv/bin/python", "-m", "bot"], PASSES_KEY, 'add cwd: "{project_root}"'),
        (["echo", "Error: OPENAI_API_KEY is not set"], {}, "add env: {OPENAI_API_KEY:"),
    ]
    for command, params, fix in slips:
        trial = last_trial(project, *command, code=3, **params)
        assert trial["failure"] == "infra_error" and fix in trial["detail"]
    assert (
        last_trial(project, ".venv/bin/python", "-m", "bot", **PASSES_KEY, **IN_PROJECT)["verdict"] == "pass"
    )


def test_a_crash_of_the_agents_own_stays_its_failure(project):
    make_package(project)
    make_environment(project)
    project.write("README.md", "")
    crashes = ["import nowhere", "open('README.md')", "{}['NO_SUCH_KEY']", "import dotenv.nowhere", "1 / 0"]
    for number, code in enumerate(crashes):
        project.task(f"crash{number}", prompt=code)
    params = {"command": ".venv/bin/python", "args": ["-c", "{prompt}"], "cwd": "{workspace}"}
    project.agent("bot", connector="local_process", params=params)
    with project.start("run", "--json") as run:
        trials = json.loads(run.communicate()[0])["trials"]
    assert [trial["failure"] for trial in trials] == ["agent_error"] * 6


def test_exit_code_75_is_an_outage_and_no_regression(project):
    project.task()
    project.shell_agent("printf hello > out.txt")
    project.run("--repeat", "5", "--history", "baseline.jsonl")
    project.shell_agent("echo 429 insufficient_quota >&2; exit 75")
    project.cli("gate", "--agent", "sh", "--baseline", "baseline.jsonl", code=3)
    trial = project.trial(code=3)
    assert trial["failure"] == "infra_error" and "insufficient_quota" in trial["detail"]


def test_an_env_file_shows_its_settings_and_no_key(lab, project, namespaces):
    path, script = project.write(".env", ENV_FILE), project.write("agent.py", "")
    code = f"import dotenv, json; print(json.dumps(dotenv.dotenv_values({str(path)!r})))"
    sandbox = lab.sandbox(files=[script], variables=["LEVEL"])
    box = lab.box(sandbox)
    assert json.loads(lab.run(box, [sys.executable, "-c", code], env={"LEVEL": "config"}).stdout) == {
        "MODEL": "small",
        "GREETING": 'it\'s "so"\ngood',
        "ADDRESS": "http://small.test/v1",
        "LEVEL": "config",
    }
    assert lab.run(box, f". {path}; echo $ADDRESS").stdout == "http://small.test/v1\n"
    path.with_name("new").write_text(ENV_FILE)
    path.with_name("new").replace(path)  # as an editor saves
    script = (
        f"ln -s {path} link; ln {path} hard; cat link hard {path}; echo x >> {path}; grep -r . $TMPDIR/.."
    )
    assert KEY not in lab.run(box, script).stdout
    assert path.read_bytes() == ENV_FILE.encode()


def test_an_env_file_that_is_not_the_agents_reads_as_empty(lab, project, namespaces):
    project.write(".env", ENV_FILE)
    code = "import dotenv; print(bool(dotenv.find_dotenv()), dotenv.load_dotenv())"
    assert lab.run(lab.box(), [sys.executable, "-c", code]).stdout == "True False\n"


def test_tmpdir_is_short_and_the_trials_own(lab, kind):
    box = lab.box(kind=kind)
    link = lab.run(box, "echo x > $TMPDIR/file; printf %s $TMPDIR").stdout
    assert len(link) <= 62 and not link.startswith(str(box.root))
    assert (box.root / "tmp/file").read_text() == "x\n"
    lab.wait(box.close())
    assert not os.path.islink(link)


def test_tmpdir_is_short_for_a_task_with_a_long_name(project):
    project.task("long-" * 10)
    project.shell_agent('test ${#TMPDIR} -le 62 && echo hello > $TMPDIR/a && cp "$HOME/../tmp/a" out.txt')
    assert project.trial()["verdict"] == "pass"


@needs("chromium")
def test_chromium_starts_whatever_the_tasks_name(project):
    project.task("a-long-name-" * 4, checks=[{"type": "answer_contains", "value": "<p>shown</p>"}])
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
    assert (
        last_trial(project, "chromium", *options, "--dump-dom", "data:text/html,<p>shown")["verdict"]
        == "pass"
    )


@needs("java")
def test_java_has_the_trials_folders_beside_the_configs_options(lab):
    box = lab.box()
    shown = lab.run(
        box, ["java", "-XshowSettings:properties", "-version"], env={"JAVA_TOOL_OPTIONS": "-Da=b"}
    )
    settings = dict(
        line.strip().split(" = ", 1) for line in shown.stderr.splitlines() if " = " in line.strip()
    )
    assert Path(settings["java.io.tmpdir"]).resolve() == box.root / "tmp"
    assert (settings["user.home"], settings["a"]) == (str(box.root / "home"), "b")


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("PermissionError: [Errno 13] Permission denied: '/a b/c'", "/a b/c"),
        ("PermissionError: [Errno 13] Permission denied: 'logs/run.log'", "/cwd/logs/run.log"),
        ("/bin/sh: 1: cannot create ../x: Read-only file system", "/x"),
        ("/usr/bin/cat: /etc/x: Permission denied", "/etc/x"),
        ("touch: cannot touch 'x': Permission denied", "/cwd/x"),
        ("Error: EACCES: permission denied, open '/a/b'", "/a/b"),
        ("java.nio.file.AccessDeniedException: /a/b", "/a/b"),
        ("git@example.test: Permission denied (publickey).", None),
        ("error: Permission denied (os error 13)", None),
    ],
)
def test_the_denied_path_is_found(line, path):
    assert next(denied_paths(line, "/cwd"), None) == path
