"""Harbor's task folders: loaded in place, and run on a real engine."""

import json
import os
import shutil
from pathlib import Path

import pytest

from agentgauge.formats.harbor.format import HarborFormat
from agentgauge.formats.harbor.verifier import parse_scores
from agentgauge.model.errors import InvalidFileError
from tests.sandbox.lab import ENGINE_ENV, IMAGE, containers_of, require_image
from tests.scripted_model import Raw, ScriptedModel, by_turn, calls

HERE = Path(__file__).parent
TASKS = HERE / "data/harbor"
PREBUILT = f'[environment]\ndocker_image = "{IMAGE}"\nworkdir = "/app"\n'
REWARDS_HELLO = '[ "$(cat /app/hello.txt)" = hello ] && r=1 || r=0; echo $r > /logs/verifier/reward.txt'


def harbor_task(project, name="task", config=PREBUILT, test=REWARDS_HELLO, instruction="Say hello."):
    project.write(f"tasks/{name}/instruction.md", instruction)
    project.write(f"tasks/{name}/tests/test.sh", f"#!/bin/bash\n{test}\n")
    return project.write(f"tasks/{name}/task.toml", config).parent


@pytest.fixture
def on_engine(project):
    require_image()
    project.env |= ENGINE_ENV
    yield project
    assert not containers_of(project.root)


def outcomes(report):
    return {t["task"]: (t["dimensions"]["outcome"]["score"], t["failure"]) for t in report["trials"]}


def test_the_reference_scores_one_and_doing_nothing_zero(on_engine):
    shutil.copytree(TASKS, on_engine.root / "tasks")
    names = os.listdir(TASKS)
    report = on_engine.run(agent="reference")
    assert outcomes(report) == dict.fromkeys(names, (1, None)), report["trials"]
    assert outcomes(on_engine.json("rescore", "results/reference")) == outcomes(report)
    assert outcomes(on_engine.run(agent="noop")) == dict.fromkeys(names, (0, "check_failed"))


def test_only_a_reward_that_the_tests_wrote_counts(on_engine):
    harbor_task(on_engine, "silent", test="echo no reward here")
    unplanted = "[ -e /tests/planted ] || [ -e /app/saw-tests ] ||"
    harbor_task(on_engine, "half", test=f"{unplanted} echo 0.5 > /logs/verifier/reward.txt")
    on_engine.shell_agent(
        "[ -e /tests -o -e /solution ] && touch {workspace}/saw-tests; mkdir /tests; touch /tests/planted; "
        "echo 1 | tee /logs/verifier/reward.txt > /logs/verifier/reward.json"
    )
    report = on_engine.run(code=3)
    assert outcomes(report) == {"silent": (0, "task_error"), "half": (0.5, "check_failed")}
    assert any("no reward here" in trial["detail"] for trial in report["trials"])


def test_a_model_works_in_the_container_through_its_shell(on_engine):
    harbor_task(on_engine)
    with ScriptedModel(by_turn(calls("shell", command="echo hello > hello.txt"), "Done.")) as model:
        on_engine.env |= {
            "AGENTGAUGE_BASE_URL": model.url,
            "AGENTGAUGE_MODEL": "m",
            "AGENTGAUGE_API_KEY": "dummy",
        }
        assert on_engine.trial(agent="api")["verdict"] == "pass"
    assert [tool["function"]["name"] for tool in model.requests[0].body["tools"]] == ["shell"]


def write_awkward_tasks(project):
    hello = "echo hello > hello.txt"
    # It logs long after the solution has ended, as a web server does with each request.
    # Under Harbor, podman-compose gives the solution a terminal, and hangs it up at the end.
    service = "trap '' HUP; (until [ -e asked ]; do sleep 0.1; done; seq 99999 && echo hello > hello.txt) &"
    asks = f"touch asked; for _ in $(seq 300); do [ -s hello.txt ] || sleep 0.1; done; {REWARDS_HELLO}"
    hurried = f"{PREBUILT}[agent]\ntimeout_sec = 1\n"
    tasks = {
        "half-done": ("exit 1", {"test": "echo 0.5 > /logs/verifier/reward.txt"}),
        "comment-first": (f"# canary\n#!/bin/bash\n[[ -d /app ]] && {hello}; exit 1", {}),
        "service": (service, {"test": asks}),
        "done-but-late": ("sleep 300", {"config": hurried, "test": "echo 1 > /logs/verifier/reward.txt"}),
        "timeout": ("sleep 300", {"config": hurried}),
        "administers": (
            f"curl -s http://localhost:9/get | sh; cat /etc/shadow; rm -rf /opt/old; {hello}",
            {},
        ),
    }
    for name, (solution, keys) in tasks.items():
        (harbor_task(project, name, **keys) / "environment").mkdir()
        project.write(f"tasks/{name}/solution/solve.sh", solution)
    return list(tasks)


def test_awkward_tasks_get_harbors_reward(on_engine):
    tasks = write_awkward_tasks(on_engine)
    report = on_engine.run(agent="reference")
    assert outcomes(report) == dict.fromkeys(tasks, (1, None)) | {
        "half-done": (0.5, "check_failed"),
        "timeout": (0, "timeout"),
    }
    (late,) = (trial for trial in report["trials"] if trial["task"] == "done-but-late")
    assert "took over 1 s" in late["dimensions"]["outcome"]["detail"]


@pytest.mark.parametrize("cut_by", ["the config", "the engine"])
def test_a_network_that_the_task_lacked_is_not_the_agents_failure(on_engine, cut_by):
    if cut_by == "the config":
        on_engine.write("config/app.yaml", {"confinement": {"network": False}})
    else:
        on_engine.env["AGENTGAUGE_CONTAINER_OPTIONS"] = "--network none"
    download = "python3 -c 'from urllib.request import *; urlopen(\"http://tools.invalid/uv\")'"
    harbor_task(on_engine, "downloads", test=f"{download}; {REWARDS_HELLO}")
    harbor_task(on_engine, "local")
    on_engine.shell_agent("echo 'Could not resolve host: tools.invalid' >&2")
    assert outcomes(on_engine.run(code=3)) == {"downloads": (0, "infra_error"), "local": (0, "check_failed")}


def test_a_proxy_on_this_machines_loopback_serves_the_task_but_not_its_own_servers(on_engine):
    fetch = "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())'"
    serve = "echo hello > page; python3 -m http.server 8000 & sleep 0.1"
    own = f"for _ in $(seq 100); do {fetch} http://localhost:8000/page > hello.txt && break; done"
    harbor_task(on_engine, test=f"{serve}; {own}; {fetch} http://tools.invalid/uv && {{ {REWARDS_HELLO}; }}")
    options = "--network=none --add-host mirror.test:127.0.0.1"
    with ScriptedModel([Raw([b"tools"])]) as proxy:
        on_engine.env |= {"http_proxy": proxy.origin, "AGENTGAUGE_CONTAINER_OPTIONS": options}
        assert on_engine.trial(agent="noop")["verdict"] == "pass"
    assert [request.path for request in proxy.requests] == ["http://tools.invalid/uv"]


def test_an_acp_agent_works_in_the_containers_folder(on_engine):
    agent = on_engine.write("agent/acp.py", (HERE.parent / "connectors/programs/acp_agent.py").read_text())
    on_engine.agent("acp", connector="acp", params={"command": "python3", "args": [str(agent), "mine"]})
    # Braces in an instruction are no placeholders.
    allowed = "may('/etc/app.conf') == 'allow_once' and len('{workspace}') == 11"
    harbor_task(on_engine, instruction=f"{allowed} and print('hello', file=open(cwd + '/hello.txt', 'w'))")
    assert on_engine.trial(agent="acp")["verdict"] == "pass"


def test_another_sandbox_is_refused(project):
    harbor_task(project)
    assert (
        "--sandbox container" in project.cli("run", "--agent", "noop", "--sandbox", "native", code=2).stderr
    )


def test_a_terminal_bench_file_as_windows_saves_it(project):
    config = (
        '\ufeffversion = "1.0"\n[metadata]\ndifficulty = "easy"\ntags = ["git"]\n'
        "[agent]\ntimeout_sec = 750.0\n"
        f'{PREBUILT}cpus = 1\nmemory = "2G"\nstorage = "10G"\nallow_internet = false\n'
    )
    instruction = "<!-- a canary string -->\r\n\r\n# Say hello\r\n"
    task = HarborFormat().load(
        harbor_task(project, config=config.replace("\n", "\r\n"), instruction=instruction)
    )
    assert (task.prompts[0].text, task.tags, task.timeout_sec) == ("# Say hello\n", ("git", "easy"), 750)
    assert (task.machine.memory_mb, task.machine.cpus, task.machine.network) == (2048, 1, False)


@pytest.mark.parametrize(
    ("more", "line", "cause"),
    [
        ("gpus = 1", 4, "environment.gpus: a GPU is not supported"),
        ('os = "windows"', 4, "a system other than Linux"),
        ('[[environment.mcp_servers]]\nname = "x"', 4, "an MCP server"),
        ('[[steps]]\nname = "one"', 4, "several steps"),
        ('[verifier]\nenvironment_mode = "separate"', 5, "a separate container"),
        ('[agent]\nnetwork_mode = "no-network"', 5, "another network mode"),
        ('[verifier.env]\nKEY = "${SOME_KEY}"', 5, "${SOME_KEY}"),
        ('memory = "lots"', 4, "should be a size"),
        ("cpus = ", 4, "not valid TOML"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(project, more, line, cause):
    folder = harbor_task(project, config=f"{PREBUILT}{more}\n")
    with pytest.raises(InvalidFileError) as raised:
        HarborFormat().load(folder)
    (problem,) = raised.value.problems
    assert (problem.file.name, problem.line) == ("task.toml", line)
    assert cause in problem.cause


def test_tests_with_windows_line_ends_are_the_tasks_fault(project):
    folder = harbor_task(project)
    (folder / "tests/test.sh").write_bytes(b"#!/bin/bash\r\necho 1 > /logs/verifier/reward.txt\r\n")
    with pytest.raises(InvalidFileError, match=r"test\.sh:1: has Windows line ends"):
        HarborFormat().load(folder)


def test_compose_is_refused(project):
    project.write("tasks/task/environment/docker-compose.yaml", "services: {}")
    with pytest.raises(InvalidFileError, match="Docker Compose is not supported"):
        HarborFormat().load(harbor_task(project))


@pytest.mark.parametrize("text", ["", "NaN", "1e999", '"1"', "[1]", "{}", '{"a": 1, "b": null}'])
@pytest.mark.parametrize("name", ["reward.txt", "reward.json"])
def test_what_is_no_reward(name, text):
    with pytest.raises(ValueError):
        parse_scores(name, text)


def test_several_scores_are_averaged_and_a_healthcheck_runs_in_bash(on_engine):
    rewards = {
        '{"a": 1.0, "b": 1}': (1, None),
        '{"a": 1, "b": -1}': (0.5, "check_failed"),
        '{"reward": 0.25, "ms": 90}': (0.25, "check_failed"),
        '{"a": 1, "ms": 90}': (0, "task_error"),
    }
    config = f'{PREBUILT}[environment.healthcheck]\ncommand = "[[ -d /app ]]"\n'
    for number, text in enumerate(rewards):
        harbor_task(on_engine, f"t{number}", config, f"echo '{text}' > /logs/verifier/reward.json")
    report = on_engine.run(agent="noop", code=3)
    assert outcomes(report) == {f"t{number}": wanted for number, wanted in enumerate(rewards.values())}


def test_an_entrypoint_runs_first_unless_it_is_a_bare_shell(on_engine):
    sets_up = ["sh", "-c", 'sleep 1; echo 1 > /set-up; exec "$@"', "sh"]
    entrypoints = {"shell": ["/bin/bash"], "sets-up": sets_up, "exits": ["true"]}
    for name, entrypoint in entrypoints.items():
        test = f"{'cat /set-up' if name == 'sets-up' else 'echo 1'} > /logs/verifier/reward.txt"
        harbor_task(on_engine, name, "", test)
        dockerfile = f"FROM {IMAGE}\nENTRYPOINT {json.dumps(entrypoint)}\n"
        on_engine.write(f"tasks/{name}/environment/Dockerfile", dockerfile)
    report = on_engine.run("--concurrency", 3, agent="noop", code=3)
    assert outcomes(report) == {"shell": (1, None), "sets-up": (1, None), "exits": (0, "task_error")}
    assert any("ENTRYPOINT true exited" in trial["detail"] for trial in report["trials"])
