import json
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from agentgauge import __version__
from agentgauge.cli.editor_schemas import editor_schemas
from agentgauge.tasks.suite import BUNDLED_SUITES
from tests.project import REPOSITORY
from tests.scripted_model import Fault, ScriptedModel


def test_init_gives_a_project_that_runs_and_never_replaces_a_file(project):
    project.cli("init")
    assert project.trial(agent="my-agent")["verdict"] == "pass"
    project.write("config/app.yaml", "project_name: mine\n")
    assert "wrote" not in project.cli("init").stdout
    project.cli("init", "--task", "second")
    listed = project.json("list")
    assert [(task["number"], task["id"]) for task in listed["tasks"]] == [(1, "second"), (2, "sum-orders")]
    assert listed["agents"][0]["name"] == "my-agent"
    assert "generic_http" in listed["connectors"]
    assert (project.root / "config/app.yaml").read_text() == "project_name: mine\n"

    for file in [*project.root.glob("config/*er.yaml"), *project.root.glob("**/[at][ga][es]*.yaml")]:
        schema = file.parent / file.read_text().splitlines()[0].partition("$schema=")[2]
        jsonschema.validate(yaml.safe_load(file.read_text()), json.loads(schema.read_text()))


def test_the_published_schemas_are_current_and_fit_the_bundled_tasks():
    schemas = editor_schemas()
    assert {
        path.name: json.loads(path.read_text()) for path in (REPOSITORY / "schemas").iterdir()
    } == schemas, "run `make schemas`"
    truth = jsonschema.Draft202012Validator(schemas["ground_truth.schema.json"])
    task = jsonschema.Draft202012Validator(schemas["task.schema.json"])
    for folder in filter(
        Path.is_dir, (folder for suite in BUNDLED_SUITES.values() for folder in suite.iterdir())
    ):
        truth.validate(json.loads((folder / "ground_truth.json").read_text()))
        task.validate(yaml.safe_load((folder / "task.yaml").read_text()))
    assert not truth.is_valid({"checks": [{"type": "file_equals", "path": "a", "valeu": "b"}]})
    agents = jsonschema.Draft202012Validator(schemas["agent.schema.json"])
    entry = {"connector": "local_process", "timeout_sec": "${LIMIT:-5}"}
    assert agents.is_valid({"agents": {"a": entry | {"params": {"command": "x"}}}})
    assert not agents.is_valid({"agents": {"a": entry | {"params": {"comand": "x"}}}})


def test_doctor_names_each_fault_with_its_fix(project):
    project.shell_agent("true", "fine")
    project.shell_agent("true", "keyless", {"env": {"KEY": "${NEVER_SET}"}})
    project.agent("absent", connector="local_process", params={"command": "no-such-program"})
    project.task(checks=[])
    project.write("results", "a file")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        project.write("config/server.yaml", {"port": taken.getsockname()[1]})
        found = {check["subject"]: check for check in project.json("doctor", code=2)["checks"]}
    faults = {subject for subject, check in found.items() if check["status"] == "problem"}
    assert faults == {"agent keyless", "agent absent", "task hello", "results_dir"}
    assert (found["agent fine"]["status"], found["console"]["status"]) == ("ok", "warning")
    assert "NEVER_SET" in found["agent keyless"]["detail"]
    assert all(check["fix"] for check in found.values() if check["status"] != "ok")


@pytest.mark.parametrize(("engine", "status", "code"), [("true", "ok", 0), ("no-such-engine", "problem", 2)])
def test_doctor_looks_for_the_container_engine_that_a_run_would_use(project, engine, status, code):
    project.write("config/app.yaml", {"sandbox": "container"})
    project.write("config/server.yaml", {"port": 0})
    project.env["AGENTGAUGE_CONTAINER_ENGINE"] = engine
    found = {check["subject"]: check for check in project.json("doctor", code=code)["checks"]}
    assert found["sandbox"]["status"] == status
    assert engine in found["sandbox"]["detail"]


@pytest.mark.parametrize(
    ("reply", "code", "said"), [("ready", 0, "answered 'ready'"), (Fault(401), 3, "401")]
)
def test_doctor_makes_one_real_call(project, reply, code, said):
    with ScriptedModel([reply]) as model:
        project.agent("m", connector="openai_compatible", model_id="m", params={"base_url": model.url})
        assert said in project.cli("doctor", "--agent", "m", code=code).stdout
    assert len(model.requests) == 1
    assert not (project.root / "results").exists()


def test_report_gives_back_deleted_reports_and_a_run_file_is_portable(project):
    project.task()
    first = project.run(agent="noop")["run"]["id"]
    reports = {path: path.read_bytes() for path in project.root.glob("results/noop/report.*")}
    assert len(reports) == 3
    for path in reports:
        path.unlink()
    project.cli("report", "--results", "results/noop")
    assert {path: path.read_bytes() for path in reports} == reports

    (project.root / f"results/noop/runs/{first}.db").rename(project.root / "base line #1.db")
    assert "out.txt does not exist" in project.cli("show", "base line #1.db", "hello").stdout
    assert "no run found" in project.cli("report", "--results", "results/noop", code=2).stderr
    project.write("cut.db", (project.root / "base line #1.db").read_bytes()[:5000])
    for damaged in ("cut.db", "tasks/hello/prompt.txt"):
        assert damaged in project.cli("report", "--run", damaged, code=2).stderr


def test_version_help_and_completion_load_nothing_heavy(project):
    assert project.cli("--version").stdout == f"agentgauge {__version__}\n"
    command = [sys.executable, "-X", "importtime", "-m", "agentgauge", "--help"]
    helped = subprocess.run(command, capture_output=True, text=True)
    assert "rescore" in helped.stdout
    assert "pydantic" not in helped.stderr
    project.env |= {"_AGENTGAUGE_COMPLETE": "bash_complete", "COMP_WORDS": "agentgauge re", "COMP_CWORD": "1"}
    assert project.cli().stdout.split() == ["plain,report", "plain,rescore"]
    project.env |= {"COMP_WORDS": "agentgauge run --sandbox n", "COMP_CWORD": "3"}
    assert project.cli().stdout.split() == ["plain,native", "plain,none"]
