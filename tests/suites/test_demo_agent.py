import shutil

from tests.project import REPOSITORY

# As GCAgenteval's manual has it.
SAMPLE_ENTRY = """
agents:
  my-cli-agent:
    connector: local_process
    agent_id: my-cli-agent
    model_id: my-model
    timeout_sec: 180
    params:
      command: "python"
      args:
        - "{project_root}/examples/demo-agent/demo_agent.py"
        - "--workspace"
        - "{workspace}"
        - "--task-dir"
        - "{task_dir}"
        - "--round"
        - "{round}"
        - "--trace"
        - "{sandbox}/trace-round{round}.jsonl"
      trace_file: "{sandbox}/trace-round{round}.jsonl"
"""


def test_demo_local_passes_builtin_with_a_trace(project):
    report = project.run(agent="demo-local")

    assert (report["summary"]["passed"], report["summary"]["score"]) == (8, 1)
    assert all(trial["step_count"] >= 5 for trial in report["trials"])


def test_the_sample_agent_entry_works_unchanged(project):
    shutil.copytree(REPOSITORY / "examples/demo-agent", project.root / "examples/demo-agent")
    project.write("config/agent.yaml", SAMPLE_ENTRY)

    trial = project.trial("--task", "fix-syntax-error", agent="my-cli-agent")

    assert trial["verdict"] == "pass"
    assert "Python rejects line" in project.cli("show", "results/my-cli-agent", "fix-syntax-error").stdout


def test_the_demo_agent_works_from_the_prompt_and_says_when_it_cannot(project):
    def says(text):
        return [{"type": "answer_contains", "value": text}]

    rename = "Rename the function old in a.py to new, everywhere."
    renamed = [{"type": "file_equals", "path": "main.py", "value": "new = 1\nprint(new)"}]
    project.task("other-names", renamed, rename, {"fixtures/main.py": "old = 1\nprint(old)\n"})
    project.task("no-such-file", says("I could not finish"), rename)
    project.task("unknown", says("do not know this task"), files={"solution/files/out.txt": "hello"})

    trials = project.run(agent="demo-local")["trials"]

    assert {trial["task"]: (trial["verdict"], trial["changed_files"]) for trial in trials} == {
        "other-names": ("pass", ["main.py"]),
        "no-such-file": ("pass", []),
        "unknown": ("pass", []),
    }
