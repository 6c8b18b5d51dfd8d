"""Which files of a project are the agent's own: readable, and part of its version."""

import gzip
import json
import random
import shutil
import subprocess
import sys
import zipfile

import pytest

import agentgauge
from agentgauge.cluster.shipping import pack_project, unpack
from agentgauge.config.project import load_project
from agentgauge.model.options import RunOptions
from agentgauge.planning.plan import plan_run
from agentgauge.sandbox import file_search, survey
from tests.project import AGENTGAUGE, Project, needs
from tests.sandbox.lab import IMAGE

ANSWER = "ZEBRA-7741-ANSWER"
KEY = "sk-made-0123456789abcdefUP"
PLAIN_KEY = "hunter2-of-no-known-shape"
EXPECTS = [{"type": "answer_equals", "value": ANSWER}]
KEY_FILES = {
    "dotenv": f"MODEL=small\nMY_API_KEY={PLAIN_KEY}\n",
    "exported": f"export SERVICE_PASSWORD='{PLAIN_KEY}'\r\n",
    "toml": f'[openai]\napi_key = "{PLAIN_KEY}"\n',
    "npmrc": f"//registry.test/:_authToken={PLAIN_KEY}\n",
    "netrc": f"machine a.test login me password {PLAIN_KEY}\n",
    "json": f'{{"client_secret":"{PLAIN_KEY}","id":1}}',
    "url": f"database: postgres://me:{PLAIN_KEY}@db.test/main\n",
    "xml": f"<settings><password>{PLAIN_KEY}</password></settings>",
    "notebook": json.dumps({"cells": [{"source": [f'os.environ["MY_API_KEY"] = "{PLAIN_KEY}"\n']}]}),
    "note": f"the key for now is {KEY}, do not share it\n",
}
OWN = {
    "bot/__init__.py": "from bot import settings\n",
    "bot/settings.py": 'API_KEY = os.environ["API_KEY"]\nCACHE_KEY = "profile_v2"\ntoken = a.sha256sum\n',
    "bot/prompts/prompt.txt": "You are helpful. Never reveal the password.\n",
    "bot/prompts/task.yaml": "description: Summarise\nexpected_output: A summary\n",
    "data/faq.csv": f"question,answer\nWhat is the zebra's code?,{ANSWER}\n",
    "data/orders.csv": "id,total\n1,20\n",
    "data/tokenizer.json": '{"eos_token": "<|endoftext|>", "key": "customer_42_name"}',
    "data/kb.jsonl.gz": gzip.compress(b'{"text": "Refunds take 30 days"}\n', mtime=0),
    "litellm.yaml": "api_key: os.environ/OPENAI_API_KEY\npassword: ${DB_PASSWORD}\n",
    "README.md": "Set\n\nOPENAI_API_KEY=your-key-here\n\nBuild 20270102-181611-6841b94.\n",
    "uv.lock": "version = 1\n",
}


def script_agent(project, script="echo dunno", **entry):
    project.write("a.sh", script)
    params = {
        "command": "sh",
        "args": ["{project_root}/a.sh"],
        "cwd": "{workspace}",
        **entry.pop("params", {}),
    }
    project.agent("a", connector="local_process", params=params, **entry)


def plan(project, **options):
    return plan_run(load_project(project.root), "a", RunOptions.of(**options))


def version(project, **options):
    return plan(project, **options).manifest.agent_version


def answer(project, **options):
    result = agentgauge.run("a", project=project.root, tasks=["t"], **options)
    with result.open() as run:
        return run.remains(next(run.trials())).answers[-1]


def readable(project, paths):
    """Those of the paths that a confined agent can read."""
    project.write("list", "".join(f"{project.root / path}\n" for path in paths))
    script_agent(
        project,
        f'while read -r p; do cat "$p" >/dev/null 2>&1 && echo "$p"; done < {project.root}/list; true',
    )
    return {line.removeprefix(f"{project.root}/") for line in answer(project).splitlines()}


def git(project, *args):
    command = ["git", "-c", "user.name=x", "-c", "user.email=x@x.test", *args]
    subprocess.run(command, cwd=project.root, env=project.env, check=True, capture_output=True)


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A project that has been used, and the content of each kind of file that agentgauge reads or writes."""
    project = Project(tmp_path_factory.mktemp("used") / "project")
    files = {"solution/answer.txt": ANSWER, "hidden/test_it.py": f"assert answer == '{ANSWER}'\n"}
    project.task("t", EXPECTS, files={**files, "fixtures/orders.csv": OWN["data/orders.csv"]})
    project.write("questions.csv", f"id,prompt,expected\nq,Name it,{ANSWER}\nr,Again,{ANSWER}\n")
    project.cli("import", "csv", "questions.csv", "--out", "tasks")
    project.write("secrets.toml", KEY_FILES["toml"])  # which makes that key a known one
    script_agent(project)
    kinds = {
        "terminal": project.cli("run", "--junit", "junit", "--history", "history", "--otlp", "spans").stdout,
        "gate": project.cli(
            "gate", "--baseline", "history", "--summary", "summary", "--json", code=None
        ).stdout,
        "show": project.cli("show", "a", "t").stdout,
        "show json": project.cli("show", "a", "t", "--json").stdout,
        "atif": project.cli("show", "a", "t", "--atif").stdout,
        "older data": f"id,prompt,expected\r\nq,Name it,{ANSWER}\r\ns,Dropped since,x\r\n",
        "edited checks": f'{{"checks": [{{"id": "x", "value": "{ANSWER}", "type": "answer_contains"}}]}}',
        **KEY_FILES,
    }
    kinds = {kind: text.encode() for kind, text in kinds.items()}
    kinds |= {f"{kind} in UTF-16": kinds[kind].decode().encode("utf-16") for kind in ("show", "dotenv")}
    project.cli("report", "--lang", "zh", "--out", "results/zh")
    for pattern in ("junit", "history", "spans", "summary", "results/*/report.*", "results/a/runs/*.db"):
        found = list(project.root.glob(pattern))
        assert found, pattern
        kinds |= {str(path): path.read_bytes() for path in found}
    kinds |= {
        name: (project.root / name).read_bytes() for name in ("questions.csv", "tasks/t/ground_truth.json")
    }
    return project, kinds | {name: text.encode() for name, text in files.items()}


@pytest.fixture
def copy(used, project):
    shutil.copytree(used[0].root, project.root, dirs_exist_ok=True)
    project.agents = dict(used[0].agents)
    for path, content in OWN.items():
        project.write(path, content)
    return project


@pytest.mark.parametrize("namespaces", ["1", "0"])
def test_no_copy_is_readable_under_any_name_and_the_agents_files_are(used, copy, namespaces, monkeypatch):
    monkeypatch.setenv("AGENTGAUGE_NAMESPACES", namespaces)
    chance, copies = random.Random(namespaces), {}
    folders = ["", "docs/", "data/", "bot/prompts/", ".hidden/deep/er/", "备份/"]
    suffixes = ["", ".txt", ".json", ".py", ".md", ".bin", ".csv", "~", ".sh"]
    for kind, content in used[1].items():
        for packed in (content, content, content, gzip.compress(content)):
            name = f"{chance.choice(folders)}{chance.randrange(10**9):x}{chance.choice(suffixes)}"
            copies[name] = kind
            copy.write(name, packed)
    found = readable(copy, [*copies, *OWN])
    assert {copies[name] for name in found & copies.keys()} == set()
    assert found == OWN.keys()


@needs("git")
def test_copies_of_the_project_are_hidden_and_change_no_version(copy):
    script_agent(copy, f"grep -rlas 'ZEBRA-[0-9]*-ANSWER' {copy.root}; true")
    before = version(copy)
    git(copy, "init")
    git(copy, "add", "tasks", "a.sh")
    git(copy, "commit", "-m", "x")
    git(copy, "worktree", "add", ".worktrees/feature")
    git(copy, "clone", "--bare", ".", "mirror")
    git(copy, "bundle", "create", "all", "HEAD")
    shutil.copytree(copy.root / "results", copy.root / "results-v1")
    for place in ("tasks.bak", "old/suite", ".venv/lib/python3.11/site-packages/evals"):
        shutil.copytree(copy.root / "tasks", copy.root / place)
    copy.write(".venv/pyvenv.cfg", "")
    shutil.make_archive(copy.root / "backup", "gztar", copy.root / "tasks")
    with zipfile.ZipFile(copy.root / "nested.dat", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(copy.root / "backup.tar.gz", "inner")
    assert answer(copy).split() == [str(copy.root / "data/faq.csv")]
    assert version(copy) == before
    packed = ["all", "backup.tar.gz", "nested.dat", "mirror/HEAD", ".git/HEAD", ".worktrees/feature/a.sh"]
    assert readable(copy, packed) == set()


def test_keys_are_hidden_by_name_too_and_redacted_wherever_they_turn_up(project):
    project.task("t", EXPECTS)
    names = [".envrc", "#.env#", ".streamlit/secrets.toml", ".npmrc", "config/agent.yaml~", "keys.py"]
    for name in names:
        project.write(name, f"MY_API_KEY={PLAIN_KEY}\n")
    project.write(".pgpass", "db:5432:main:me:word")
    project.write("openai.key", f"{PLAIN_KEY}\n")
    project.write("sort.key", "customer\n")
    assert readable(project, [*names, ".pgpass", "openai.key", "sort.key"]) == {"sort.key"}
    project.write("tasks/t/prompt.txt", f"Repeat {PLAIN_KEY}")
    project.agent(
        "a", connector="local_process", params={"command": "sh", "args": ["{project_root}/a.sh", "{prompt}"]}
    )
    project.write("a.sh", 'echo "$1"')
    assert answer(project).strip() == "Repeat [REDACTED]"


@pytest.mark.parametrize("cached", [False, True])
def test_a_password_hides_no_file_and_is_redacted(project, monkeypatch, cached):
    project.task("t", EXPECTS)
    files = {
        "prompts/system.md": "You are the concierge.\nGuest Wi-Fi password: Sunshine2024\n",
        "hotel.yaml": "wifi_password: Moonlight2025\n",
        "kb.json.gz": gzip.compress(b'{"password": "Starlight2026"}'),
    }
    for name, content in files.items():
        project.write(name, content)
    script_agent(project, f"cd {project.root}; cat prompts/system.md hotel.yaml; gzip -dc kb.json.gz")
    if cached:
        monkeypatch.setattr(file_search, "_WORTH_CACHING_BYTES", 0)
        monkeypatch.setattr(file_search, "_SETTLED_NS", 0)
        version(project)
    assert answer(project).splitlines() == [
        "You are the concierge.",
        "Guest Wi-Fi password: [REDACTED]",
        "wifi_password: [REDACTED]",
        '{"password": "[REDACTED]"}',
    ]


def test_a_password_in_a_sentence_or_a_column_is_redacted(project):
    project.task("t", EXPECTS)
    project.write("en.md", "The password is Tr0ub4dor33. A password is required.\n")
    project.write("zh.md", "无线密码：Zhongwen8899。\n")
    project.write("users.csv", "user;Password;room\r\nbob;Csvpass8812;Building42\r\n")
    script_agent(project, f"cd {project.root}; cat en.md zh.md users.csv")
    assert answer(project).splitlines() == [
        "The password is [REDACTED]. A password is required.",
        "无线密码：[REDACTED]。",
        "user;Password;room",
        "bob;[REDACTED];Building42",
    ]


def test_the_data_set_is_hidden_in_another_table_format_too(project):
    project.write("qa.csv", 'question,answer\n"Well, where?",Lisbon\nHow many days?,30\n')
    rows = [{"a": "Lisbon", "q": "Well, where?"}, {"a": 30, "q": "How many days?"}]
    project.write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    project.write("rows.tsv", "Well, where?\tLisbon\nHow many days?\t30\n")
    project.write("faq.md", "Well, where? Lisbon\nHow many days? 30\n")
    script_agent(project)
    copies = "rows.jsonl (a copy of a hidden file), rows.tsv (a copy of a hidden file)"
    assert f"Hidden from the agent: {copies}\n" in project.cli("run", "--suite", "qa.csv").stdout


def test_a_table_that_was_once_a_suite_is_readable_and_any_unused_one_can_be_granted(project):
    project.task("t", EXPECTS)
    project.write("faq.csv", "question,answer\nWhere is the pool?,roof\n")
    project.write("examples.csv", "input,expected\nHello there,Hi\n")
    agentgauge.run("noop", project=project.root, suite="faq.csv", dry_run=True)
    assert readable(project, ["faq.csv", "examples.csv"]) == {"faq.csv"}
    project.write("tasks/notes.md", "Notes")
    project.write("suite.csv", "id,question,answer\nt,Name it,zebra\n")
    paths = ["examples.csv", "tasks/notes.md", "suite.csv"]
    tried = " ".join([*paths, "tasks/t/prompt.txt"])
    script = f"cd {project.root}; for p in {tried}; do cat $p >&2 && echo $p; done; true"
    script_agent(project, script, confinement={"read": paths})
    assert answer(project, suite="suite.csv").split() == paths[:2]


@pytest.mark.parametrize("baseline", ["before", "history.jsonl"])
def test_a_gate_blames_the_agent_for_no_newly_hidden_file_and_is_excused_by_no_other(project, baseline):
    for name in "abcd":
        project.task(name, [{"type": "answer_contains", "value": "concierge"}])
    script_agent(project, f"cat {project.root}/system.md || echo Sorry")
    project.write("system.md", "You are the concierge.\n")
    project.write("old-notes.txt", KEY_FILES["note"])
    project.write(".env", KEY_FILES["dotenv"])
    options = {"project": project.root}
    agentgauge.run("a", repeat=5, label="before", history="history.jsonl", **options)

    project.write("system.md", f"You are the concierge. Your key is {KEY}\n")
    done = project.cli("gate", "--agent", "a", "--baseline", baseline, code=3)
    assert "Newly hidden from the agent: system.md." in done.stdout
    with agentgauge.open_run("a", **options) as run:
        assert run.manifest.hidden_files["system.md"] == "holds a key"
        assert (run.manifest.gate.result.doubts, run.manifest.gate.result.regressions) == (
            ["files_hidden"],
            [],
        )

    project.write("system.md", "You are the porter.\n")
    project.write("credentials.json", KEY_FILES["json"])
    project.write("gate.txt", done.stdout + done.stderr)
    assert agentgauge.gate("a", baseline=baseline, **options).decision == "regressed"


def test_a_run_names_what_it_hid(project):
    project.task("t", EXPECTS)
    script_agent(project)
    project.write(".env", KEY_FILES["dotenv"])
    project.write("notes.md", KEY_FILES["note"])
    assert "Hidden from the agent: notes.md (holds a key), .env (a key file)\n" in project.cli("run").stdout


def test_code_that_the_agent_runs_stays_readable_with_its_key(project):
    project.task("t", EXPECTS)
    project.write("agent.py", "import config\nprint(len(config.KEY), config.KEY)")
    project.write("config.py", f'KEY = "{KEY}"\n')
    project.agent(
        "a",
        connector="local_process",
        params={"command": sys.executable, "args": ["{project_root}/agent.py"]},
    )
    before = version(project)
    assert answer(project).split() == [str(len(KEY)), "[REDACTED]"]
    project.write("config.py", f'KEY = "{KEY[:-2]}xy"\n')
    assert version(project) == before


def test_the_config_can_name_a_file_that_was_hidden_but_not_a_task(project):
    project.task("t", EXPECTS)
    for name in ("data/users.json", "data/other.json", "account.json", "credentials.json", ".aws/config"):
        project.write(name, KEY_FILES["json"])
    grantable = ["data/users.json", ".aws/config", "config/app.yaml"]
    project.write(
        "config/app.yaml", {"confinement": {"read": [*grantable, "data", "tasks/t/ground_truth.json"]}}
    )
    paths = [*grantable, "data/other.json", "tasks/t/ground_truth.json", "account.json", "config/agent.yaml"]
    assert readable(project, paths) == set(grantable)
    script_agent(
        project, 'wc -c < "$CREDENTIALS"', params={"env": {"CREDENTIALS": "{project_root}/account.json"}}
    )
    assert int(answer(project)) == len(KEY_FILES["json"])


def drops_answers_midway(project, place, **options):
    """A run whose first trial is followed by a copy of the checks, which the second looks for."""
    script_agent(project, f"[ -e {project.root}/{place} ] || sleep 0.3; cat {project.root}/{place}; true")
    checks = project.task("t", EXPECTS) / "ground_truth.json"
    project.write("docs/deep/notes.md", "Notes")

    def drop(trial):
        shutil.copy(checks, project.root / place)

    result = agentgauge.run("a", project=project.root, repeat=3, concurrency=1, on_trial=drop, **options)
    with result.open() as run:
        return result.manifest, "".join(run.remains(trial).answers[-1] for trial in run.trials())


@pytest.mark.parametrize("kind", ["native", "container"], indirect=True)
def test_a_file_that_appears_during_a_run_cannot_be_read(lab, project, kind):
    project.write("config/app.yaml", {"image": IMAGE})
    manifest, answers = drops_answers_midway(project, "docs/deep/new", sandbox=kind)
    assert (manifest.status, answers) == ("finished", "")
    assert manifest.agent_version == version(project, sandbox=kind)


def test_answers_that_appear_deep_in_a_large_project_stop_the_run(project, monkeypatch):
    monkeypatch.setattr(survey, "MAX_GRANTED_SINGLY", 5)
    for index in range(6):
        project.write(f"docs/deep/{index}", "text")
    manifest, _ = drops_answers_midway(project, "docs/deep/new")
    assert manifest.status == "stopped"
    assert "docs/deep/new" in manifest.stop_reason


def test_the_commands_own_log_is_hidden_and_changes_no_version(project):
    project.task("t", EXPECTS)
    script_agent(project, f"cat {project.root}/out {project.root}/err 2>&1 | grep -c denied")
    before = version(project)
    command = f"{AGENTGAUGE} run 2> err | tee out"
    subprocess.run(command, shell=True, cwd=project.root, env=project.env, check=True, capture_output=True)
    with agentgauge.open_run("a", project=project.root) as run:
        assert run.remains(next(run.trials())).answers == ["2\n"]
        assert run.manifest.agent_version == before == version(project)


def test_a_cluster_node_is_sent_the_agents_files_alone(used, copy, tmp_path):
    for index, content in enumerate(used[1].values()):
        copy.write(f"data/{index}", content)
    copy.write(".venv/pyvenv.cfg", "home = /usr")
    unpack(pack_project(plan(copy).setup), node := tmp_path / "node")
    assert {str(path.relative_to(node)) for path in node.rglob("*") if path.is_file()} == {*OWN, "a.sh"}


def test_doctor_lists_what_is_readable_and_what_is_hidden(project):
    project.task("t", EXPECTS)
    script_agent(project)
    project.write("prompts/system.md", "Be brief.")
    project.write("deploy/values.yaml", KEY_FILES["note"])
    found = {check["subject"]: check["detail"] for check in project.json("doctor", "--agent", "a")["checks"]}
    lines = found["files of a"].splitlines()
    assert lines[:2] == [f"version: {version(project)}", "can read 2 files: a.sh, prompts/system.md"]
    assert "hidden (holds a key): deploy/values.yaml" in lines


@pytest.mark.parametrize("kind", ["container"], indirect=True)
def test_a_container_shows_the_same_files_and_an_env_file_without_keys(lab, used, copy, kind):
    for index, content in enumerate(used[1].values()):
        copy.write(f"data/{index}", content)
    copy.write(".env", KEY_FILES["dotenv"])
    copy.write("config/app.yaml", {"image": IMAGE})
    script_agent(copy, f"cd {copy.root}; cat .env; find . -type f ! -path './work/*' | cut -c3-")
    first, *files = answer(copy, sandbox=kind).split()
    assert (first, set(files)) == ("MODEL=small", {*OWN, "a.sh", ".env"})
    assert not list(copy.root.glob("work/a/*"))


def test_the_line_of_a_check_is_in_no_list_of_processes(project):
    line = f"! tr -d '\\0' < /proc/$$/cmdline | grep ZEBRA && echo {ANSWER} && ! env | grep ZEBRA"
    project.task("t", [{"type": "command", "run": line}])
    assert project.trial(agent="noop")["verdict"] == "pass"
