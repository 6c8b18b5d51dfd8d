"""An agent's version, and what `--resume` makes of it."""

import importlib
import os
import shutil
import sqlite3
import sys
import threading
import time
from contextlib import closing
from functools import partial

import pytest

import agentgauge
from agentgauge.api import _with_agent
from agentgauge.config.project import load_project
from agentgauge.connectors.generic_http.connector import GenericHttp
from agentgauge.connectors.generic_http.params import GenericHttpParams
from agentgauge.model.options import RunOptions
from agentgauge.planning.plan import plan_run
from agentgauge.sandbox import file_search
from tests.project import Project

SAYS_OK = [{"type": "answer_equals", "value": "ok"}]
JUDGE = {"base_url": "http://judge.test/v1", "model": "m", "api_key_env": "JUDGE_KEY"}


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


@pytest.fixture
def project(project):
    project.task("t", SAYS_OK)
    project.write("a.sh", "echo ok")
    project.write("prompts/system.md", "Be brief.")
    project.write(".env", "BOT_API_KEY=first-0123456789\nMODEL=small\n")
    params = {"command": "sh", "args": ["{project_root}/a.sh"], "env": {"BOT_API_KEY": "${BOT_API_KEY}"}}
    project.agent("a", connector="local_process", params=params)
    return project


def manifest(project, agent="a", entry=None, **options):
    loaded, name = _with_agent(load_project(project.root), agent, None, RunOptions(), entry or {})
    return plan_run(loaded, name, RunOptions.of(**options)).manifest


def version(project, agent="a", **entry):
    return manifest(project, agent, entry).agent_version


def refusal(project, agent="a"):
    with pytest.raises(agentgauge.UsageError, match="cannot be resumed") as raised:
        agentgauge.run(agent, project=project.root, resume=True)
    return [line.strip() for line in str(raised.value).splitlines()[1:]]


@pytest.mark.parametrize(
    ("path", "content", "moves"),
    [
        ("a.sh", "echo no", True),
        ("prompts/system.md", "Be thorough.", True),
        ("prompts/new.md", "More.", True),
        ("uv.lock", "version = 1", True),
        (".env", "BOT_API_KEY=first-0123456789\nMODEL=large\n", True),
        (".env", "BOT_API_KEY=second-0123456789\nMODEL=small\n", False),
        ("tasks/t/prompt.txt", "Another.", False),
        ("config/app.yaml", "lang: zh", False),
        ("config/schemas/app.schema.json", "{}", False),
        ("__pycache__/a.cpython-311.pyc", "compiled", False),
        (".ruff_cache/0/1", "cached", False),
        (".DS_Store", "view", False),
        ("prompts/system.md~", "Older.", False),
        ("node_modules/left-pad/package.json", "{}", False),
    ],
)
def test_what_moves_a_version(project, path, content, moves):
    before = version(project)
    project.write(path, content)
    assert (version(project) != before) == moves


def test_another_checkout_has_the_same_version(project, tmp_path):
    before = version(project)
    shutil.copytree(project.root, tmp_path / "elsewhere/clone", copy_function=shutil.copyfile)
    agentgauge.run("a", project=project.root, junit="ci/junit.xml", history="h.jsonl", otlp="spans.json")
    assert before is not None
    assert version(project) == version(Project(tmp_path / "elsewhere/clone")) == before


def test_the_cache_misses_no_edit(project, monkeypatch):
    monkeypatch.setattr(file_search, "_WORTH_CACHING_BYTES", 0)
    monkeypatch.setattr(file_search, "_SETTLED_NS", 0)
    before, file = version(project), project.root / "a.sh"
    assert list(project.root.glob("results/.cache/*")) and version(project) == before
    times = file.stat().st_atime_ns, file.stat().st_mtime_ns
    time.sleep(0.02)
    file.write_text("echo no")
    os.utime(file, ns=times)
    assert version(project) != before


@pytest.mark.parametrize(
    "entry",
    [
        {"connector": "generic_http", "params": {"base_url": "http://agent.test"}},
        {"connector": "openai_compatible", "model_id": "m", "params": {"base_url": "http://model.test/v1"}},
    ],
)
def test_a_remote_agent_has_a_version_only_where_its_entry_says_so(project, entry):
    versions = []
    for stated in ({}, {"version": 1}, {"version": "2"}):
        project.agent("remote", **entry, **stated)
        versions.append(version(project, "remote"))
    assert versions[0] is None and None not in versions[1:] and versions[1] != versions[2]


class LambdaParams(GenericHttpParams):
    function: str


class Lambda(GenericHttp):
    Params = LambdaParams


def test_a_plug_ins_param_named_function_gives_a_remote_agent_no_version(project):
    params = {"base_url": "http://agent.test", "function": "handler"}
    project.agent("remote", connector=f"{__name__}:Lambda", params=params)
    assert version(project, "remote") is None


def test_an_installed_programs_version_is_that_of_its_package(project, monkeypatch):
    program = project.write("../tools/node_modules/cli/bin/cli.js", "#!/bin/sh\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    project.agent("cli", connector="local_process", params={"command": "cli.js"})
    versions = []
    for number in ("1.0", "1.1", "1.0"):
        project.write(program.parent.with_name("package.json"), {"version": number})
        versions.append(version(project, "cli"))
    assert versions[0] == versions[2] != versions[1]


def say(word, call):
    return word


def closure(word):
    return lambda call: word


class Speaker:
    def __init__(self, word):
        self.word = word

    def __call__(self, call):
        return self.word

    def speak(self, call):
        return self.word


@pytest.mark.parametrize(
    "make", [lambda word: partial(say, word), closure, Speaker, lambda word: Speaker(word).speak]
)
def test_a_functions_version_covers_what_is_bound_to_it(project, make):
    assert version(project, make("ok")) == version(project, make("ok")) != version(project, make("no"))


BOT = """
from versioned import helper
SEEN, count, model = [], 0, "small"
def bot(call):
    global count
    from .late import late
    count += 1
    SEEN.append(call.task_id)
    return "prompts/system.md" and model and helper.word()
"""


@pytest.fixture
def bot(project, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.syspath_prepend(project.root)
    files = {
        "__init__": "",
        "bot": BOT,
        "helper": "def word(): return 'ok'",
        "late": "late = 1",
        "unused": "",
    }
    for name, text in files.items():
        project.write(f"versioned/{name}.py", text)
    yield importlib.import_module("versioned.bot")
    for name in [name for name in sys.modules if name.partition(".")[0] == "versioned"]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("path", "content", "moves"),
    [
        ("versioned/bot.py", BOT.replace("+= 1", "+= 2"), True),
        ("versioned/bot.py", "# A comment.\n" + BOT, False),
        ("versioned/helper.py", "def word(): return 'no'", True),
        ("versioned/late.py", "late = 2", True),
        ("versioned/unused.py", "unused = 1", False),
        ("prompts/system.md", "Be thorough.", True),
    ],
)
def test_which_edits_move_a_functions_version(project, bot, path, content, moves):
    before = version(project, bot.bot)
    project.write(path, content)
    assert before is not None
    assert (version(project, bot.bot) != before) == moves


@pytest.mark.parametrize(
    ("use", "path", "moves"),
    [
        ("importlib.import_module('versioned.unused')", "versioned/unused.py", True),
        ("importlib.import_module(f'versioned.{name}')", "versioned/unused.py", True),
        ("Path(__file__).parent / 'texts' / 'en' / 'a.json'", "versioned/texts/en/a.json", True),
        ("open(f'texts/{name}.md')", "texts/a.md", True),
        ("Path('texts').glob('*.j2')", "texts/a.j2", True),
        ("open(f'out/{name}.json', 'w')", "out/a.json", False),
    ],
)
def test_a_functions_version_covers_files_whose_path_it_builds(project, bot, use, path, moves):
    project.write("versioned/helper.py", f"def word(): return {use}")
    project.write(path, "1")
    before = version(project, bot.bot)
    project.write(path, "2")
    assert before is not None
    assert (version(project, bot.bot) != before) == moves


def test_a_functions_version_follows_module_level_settings_but_not_state(project, bot):
    first, second = (agentgauge.run(bot.bot, project=project.root) for _ in range(2))
    assert (bot.SEEN, bot.count) == (["t", "t"], 2)
    assert first.manifest.agent_version == second.manifest.agent_version == version(project, bot.bot)
    bot.model = "large"
    assert version(project, bot.bot) not in (None, first.manifest.agent_version)


def test_two_lambdas_of_one_file_differ(project):
    assert version(project, lambda call: "ok") != version(project, lambda call: "no")


@pytest.mark.parametrize("agent", [partial(say, threading.Lock()), eval("lambda call: 'in a notebook'")])
def test_a_function_that_cannot_be_described_needs_a_stated_version(project, agent):
    assert version(project, agent) is None
    assert len({None, version(project, agent, version="1"), version(project, agent, version="2")}) == 3


def test_resume_refuses_another_version_and_names_the_files(project):
    agentgauge.run("a", project=project.root)
    project.write("a.sh", "echo no")
    (project.root / "prompts/system.md").rename(project.root / "prompts/other.md")
    project.write("config/app.yaml", {"check_python": "python3"})
    assert refusal(project) == [
        "check_python changed",
        "the agent changed: a.sh, prompts/other.md, prompts/system.md",
    ]


def test_a_function_resumes_despite_its_own_state_but_not_with_other_arguments(project):
    def counting(word):
        calls = []
        return lambda call: calls.append(call.task_id) or word

    agentgauge.run(agent := counting("ok"), project=project.root)
    for same in (agent, counting("ok")):
        assert agentgauge.run(same, project=project.root, resume=True).summary.passed == 1
    assert refusal(project, counting("no")) == ["the agent changed: its bound arguments"]


def test_a_run_without_a_version_resumes(project):
    path = agentgauge.run("a", project=project.root).path
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            """PRAGMA user_version = 1; DROP TABLE agent_parts; UPDATE run SET manifest =
               json_remove(manifest, '$.agent_version', '$.environment_digest', '$.scoring_parts')"""
        )
    resumed = agentgauge.run("a", project=project.root, resume=True)
    assert (resumed.summary.passed, resumed.manifest.agent_version) == (1, None)


def test_a_run_during_which_the_agent_is_edited_has_no_version(project):
    with pytest.warns(UserWarning, match="changed during the run.*a.sh"):
        result = agentgauge.run(
            "a", project=project.root, on_trial=lambda _: project.write("a.sh", "echo no")
        )
    assert result.manifest.agent_version is None


def test_the_image_is_part_of_the_environment(project):
    before = manifest(project, sandbox="container").environment_digest
    project.write("config/app.yaml", {"image": "other"})
    assert manifest(project, sandbox="container").environment_digest != before


@pytest.mark.parametrize(
    ("change", "changed"),
    [
        ({"base_url": "http://other.test/v1"}, ["judge"]),
        ({"extra_body": {"temperature": 1}}, ["judge"]),
        ({"base_url": "http://judge.test/v1/", "timeout_sec": 5, "api_key_env": "OTHER_KEY"}, []),
    ],
)
def test_scoring_covers_the_judge_but_not_its_key(project, change, changed):
    project.write("config/app.yaml", {"judges": {"old": JUDGE, "new": JUDGE | change}})
    old, new = (manifest(project, judge=name) for name in ("old", "new"))
    assert new.scoring.changes_since(old.scoring) == changed
    assert new.scoring_digest == old.scoring_digest


def test_the_env_file_gives_way_to_the_environment_and_is_read_afresh(project, tmp_path):
    os.environ["REAL"] = "real"
    project.write(".env", '\ufeffREAL=file\r\nexport A="${REAL} 1" # note\r\nsource other\r\nB=2\r\n')
    load_project(project.root)
    assert [os.environ.get(name) for name in ("REAL", "A", "B")] == ["real", "real 1", "2"]
    project.write(".env", "A=edited")
    load_project(project.root)
    assert [os.environ.get(name) for name in ("REAL", "A", "B")] == ["real", "edited", None]
    load_project(tmp_path)
    assert "A" not in os.environ
