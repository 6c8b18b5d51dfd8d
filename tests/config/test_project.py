import pytest

from agentgauge.config.project import load_project, load_server
from agentgauge.model.errors import InvalidFileError, UsageError

AGENTS = """\
agents:
  mine:
    connector: local_process
    model_id: 3.10
    timeout_sec: ${LIMIT:-30}
    judge: {base_url: "${JUDGE_URL}", model: m}
    params:
      command: run
      args: [--port, 0080, "$${HOME}", "${OUTER:-${INNER:-{workspace}/x}}"]
  remote:
    connector: local_process
    params:
      command: run
      env: {KEY: "${NEVER_SET}"}
"""


def problems(project):
    with pytest.raises(InvalidFileError) as error:
        load_project(project.root)
    return [f"{found.file.name}:{found.line}: {found.cause}" for found in error.value.problems]


def test_defaults_need_no_files(project):
    loaded = load_project(project.root)
    assert (loaded.tasks_dir, loaded.results_dir) == (project.root / "tasks", project.root / "results")
    assert load_server(loaded)[0].port == 8787


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: (
            text.replace("agents:", "Agents:").replace("params", "PARAMS").replace("local_p", "Local_P")
        ),
        lambda text: "---\n# 注释\n\n" + text,
    ],
)
def test_values_keep_their_spelling_and_variables_are_expanded(project, saved):
    project.write("config/agent.yml", saved(AGENTS))
    agent = load_project(project.root).agent("mine")
    assert (agent.entry.use().model_id, agent.entry.use().timeout_sec) == ("3.10", 30)
    assert agent.params.use().args == ["--port", "0080", "${HOME}", "{workspace}/x"]


def test_an_unset_variable_matters_only_where_it_is_used(project):
    project.write("config/agent.yaml", AGENTS)
    loaded = load_project(project.root)
    assert loaded.judge("none", loaded.agent("mine")) is None
    with pytest.raises(UsageError, match=r"agent.yaml:6: the variable JUDGE_URL is not set"):
        loaded.judge(None, loaded.agent("mine")).use()
    with pytest.raises(UsageError, match=r"agent.yaml:14: the variable NEVER_SET is not set"):
        loaded.agent("remote").params.use()


def test_every_problem_is_listed_with_file_line_and_nearest_key(project):
    project.write("config/app.yaml", "project_name: x\nresult_dir: out\nsandbox: docker\n")
    project.write(
        "config/agent.yaml",
        "agents:\n  a:\n    connector: local_process\n    timeout: 5\n    params:\n      comand: x\n"
        "  b:\n    connector: local\n  ../c: {connector: noop}\n",
    )
    found = problems(project)
    assert [line.split(": ")[0] for line in found] == [
        *("app.yaml:2", "app.yaml:3"),
        *("agent.yaml:4", "agent.yaml:5", "agent.yaml:6", "agent.yaml:8", "agent.yaml:9"),
    ]
    assert "'results_dir'" in found[0]
    assert "'timeout_sec'" in found[2]
    assert "'command'" in found[4]
    assert "did you mean 'local_process'" in found[5]


def test_a_named_agent_file_must_exist_and_work_must_not_hold_results(project):
    project.write("config/app.yaml", "agent_config: agents.yaml\nresults_dir: work/results\n")
    assert [line.split(": ")[0] for line in problems(project)] == ["app.yaml:1", "app.yaml:2"]


def test_the_judge_is_the_flags_else_the_agents_else_the_environments(project, monkeypatch):
    project.write("config/app.yaml", {"judges": {"named": {"base_url": "http://a", "model": "by-name"}}})
    project.agent("own", connector="noop", judge={"base_url": "http://b", "model": "by-agent"})
    monkeypatch.setenv("GCAGENTEVAL_JUDGE_BASE_URL", "http://c")
    monkeypatch.setenv("AGENTGAUGE_JUDGE_MODEL", "by-environment")
    loaded = load_project(project.root)
    chosen = [("named", "own"), (None, "own"), (None, "noop")]
    models = [loaded.judge(name, loaded.agent(agent)).use().model for name, agent in chosen]
    assert models == ["by-name", "by-agent", "by-environment"]


def test_only_serve_reads_server_yaml(project):
    project.write("config/server.yaml", "prot: 1\n")
    loaded = load_project(project.root)
    with pytest.raises(InvalidFileError, match=r"server.yaml:1: unknown key 'prot'.*'port'"):
        load_server(loaded)
