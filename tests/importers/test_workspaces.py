"""Repositories of several packages, and what their builds may take and touch."""

import json
import os
import signal
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from agentgauge.importers.git.other_environment import other_environment
from tests.importers.shop import History
from tests.project import needs
from tests.sandbox.lab import ENGINE_ENV, IMAGE, eventually, require_image, running
from tests.traces import failures
from tests.wheels import write_wheel

ROOT = """[project]
name = "app"
version = "1"
dependencies = ["shop", "awaiter", "private", "mac-only; sys_platform == 'darwin'", "stale"]
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[tool.uv]
workspace = {{members = ["libs/*"]}}
sources = {{shop = {{workspace = true}}, private = {{index = "own"}}}}
index = [{{name = "own", url = "{index}", explicit = true}}]
"""
BACKEND = "import contextlib\nwith contextlib.suppress(OSError): open({marker!r}, 'w').close()\n"
TEST = """import importlib.metadata as metadata, shop, private, stale
def test(): assert (shop.rate(), metadata.version("shop"), private.OWN) == (2, "0.5", True)
"""


@pytest.mark.parametrize("sandbox", ["native", "container"])
def test_a_uv_workspace_takes_each_package_from_where_it_says(project, sandbox):
    """The index offers higher versions of `shop`, which is a member, and of `private`."""
    if sandbox == "container":
        require_image()
    wheels, index, marker = (project.root.parent / name for name in ("wheels", "index", "escaped"))
    (index / "private").mkdir(parents=True)
    wheels.mkdir()
    write_wheel(index / "private", "private", {"private.py": "OWN = True"})
    (index / "private/index.html").write_text('<a href="private-1.0-py3-none-any.whl">wheel</a>')
    for name in ("private", "mac_only", "stale"):
        write_wheel(wheels, name, {f"{name}.py": "OWN = False"}, version="9.0")
    project.env |= ENGINE_ENV | {"UV_FIND_LINKS": f"{project.env['UV_FIND_LINKS']},{wheels},{index}"}
    project.write("config/app.yaml", {"sandbox": sandbox, "image": IMAGE})
    history = History(project.root.parent / "app")
    start = {
        "pyproject.toml": ROOT.format(index=index.as_uri()),
        "backend.py": BACKEND.format(marker=str(marker)),
        "uv.lock": '[[package]]\nname = "stale"\nversion = "1.0"\n',
        "libs/shop/pyproject.toml": '[project]\nname = "shop"\nversion = "0.5"\n'
        '[build-system]\nrequires = []\nbuild-backend = "none"\n',
        "libs/shop/src/shop/__init__.py": "def rate(): return 1\n",
    }
    history.commit("Start", start)
    history.commit(
        "Raise", {"libs/shop/src/shop/__init__.py": "def rate(): return 2\n", "tests/test_a.py": TEST}
    )

    said = project.cli("import", "git", history.folder, "--last", 1, "--out", "tasks", "--keep-weak").stdout
    assert "1 test to mend" in said
    assert "note: stale==9.0 replaces the locked 1.0" in said
    assert not marker.exists()
    environment = yaml.safe_load(next(project.root.glob("tasks/*/task.yaml")).read_text())["environment"]
    assert {"private==1.0", 'mac-only==9.0; sys_platform == "darwin"'} < set(environment["dependencies"])
    assert not list(Path(project.env["AGENTGAUGE_CACHE_DIR"]).rglob("shop-9.0*"))


def test_setup_gets_the_logins_of_its_indexes_and_no_more_of_the_users_home(project):
    home = Path(project.env["HOME"])
    (home / ".netrc").write_text(
        "machine mirror.test login a password b\nmachine other.test login c password d\n"
    )
    (home / "notes").write_text("private")
    project.env |= {"npm_config_registry": "https://mirror.test/", "UV_PUBLISH_TOKEN": "made-up"}
    setup = f"cat ~/.netrc {home}/notes > seen; echo $UV_PUBLISH_TOKEN >> seen; touch {home}/escaped; true"
    check = {"type": "answer_equals", "value": "machine mirror.test login a password b"}
    project.task(checks=[check], environment={"setup": setup, "env": {"BUILT": "{environment}"}})
    project.shell_agent("cat $BUILT/seen")
    trial = project.trial()
    assert trial["verdict"] == "pass", trial["detail"]
    assert not (home / "escaped").exists()


@needs("npm")
def test_an_npm_workspace_links_its_members_to_the_agents_code(project):
    history = History(project.root.parent / "web")
    manifests = {
        "package.json": {"name": "root", "private": True, "workspaces": ["packages/*"]},
        "packages/core/package.json": {"name": "@acme/core", "version": "1.0.0"},
        "packages/app/package.json": {"name": "@acme/app", "dependencies": {"@acme/core": "1.0.0"}},
    }
    start = {path: json.dumps(manifest) for path, manifest in manifests.items()}
    history.commit("Start", start | {"packages/core/index.js": "exports.f = (x) => x + 2;\n"})
    test = "require('node:test')('f', () => require('assert').equal(require('@acme/core').f(3), 6));\n"
    fix = {"packages/core/index.js": "exports.f = (x) => x * 2;\n", "packages/app/test/a.test.js": test}
    history.commit("Double", fix)
    project.env["npm_config_offline"] = "true"
    command = "node --test --test-reporter=junit --test-reporter-destination=junit.xml"
    project.cli(
        "import",
        "git",
        history.folder,
        "--last",
        1,
        "--out",
        "tasks",
        "--test-command",
        command,
        "--keep-weak",
    )

    installed = project.write("../node/lib/node_modules/@acme/core/index.js", "the fix")
    project.write("../node/bin/tool", "")
    project.env["PATH"] += f":{project.root.parent}/node/bin"
    project.shell_agent(
        f"! cat {installed} && sed -i 's/+/*/' packages/core/index.js && cd packages/app && "
        """[ "$(node -p "require('@acme/core').f(3)")" = 6 ]"""
    )
    assert failures(project.run()).popitem()[1] is None


def test_yarn_and_pnpm_are_run_in_the_version_that_wrote_the_lock_file(tmp_path):
    cases = [
        ({"yarn.lock": "# yarn lockfile v1\n"}, None, "yarn@1 install --frozen-lockfile"),
        (
            {"yarn.lock": "__metadata:\n  version: 8\n"},
            "yarn@4.5.0+sha512.ab",
            "@yarnpkg/cli-dist@4.5.0 yarn",
        ),
        ({"yarn.lock": "__metadata:\n  version: 6\n", "package-lock.json": "{}"}, None, "cli-dist@3 yarn"),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, None, "pnpm@8 install"),
        ({}, None, "--before=2026-01-02T00:00:00"),
    ]
    for number, (files, manager, wanted) in enumerate(cases):
        (folder := tmp_path / str(number)).mkdir()
        for name, text in (files | {"package.json": json.dumps({"packageManager": manager})}).items():
            (folder / name).write_text(text)
        assert wanted in other_environment(folder, None, datetime(2026, 1, 2))["setup"]


def test_one_member_alone_does_not_take_its_siblings_from_the_index(project):
    history = History(project.root.parent / "all")
    start = {
        "pyproject.toml": '[tool.uv]\nworkspace = {members = ["*"]}\nsources = {shop = {workspace = true}}\n',
        "app/pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["shop"]\n'
        '[build-system]\nrequires = []\nbuild-backend = "none"\n',
    }
    history.commit("Start", start)
    history.commit("Sell", {"app/app.py": "import shop\n", "app/test_app.py": "def test(): import app\n"})
    said = project.cli("import", "git", history.folder / "app", "--last", 1, "--out", "tasks", code=3).stdout
    assert "No module named 'shop'" in said
    assert "note: shop is not installed" in said


def test_an_interrupted_run_ends_the_build(project):
    marker = f"300.{os.getpid()}"
    project.task(environment={"setup": f"sleep {marker}"})
    with project.start("run", "--agent", "noop") as process:
        eventually(lambda: running(marker))
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=100)
    eventually(lambda: not running(marker))
