"""Makes the files that data/VERSION holds, with that version itself.

After a release: install it in VENV, run `python -m tests.store.samples VENV/bin`, and commit the new folder.
"""

import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.project import Project, wait_until
from tests.scripted_model import ScriptedModel, by_turn, calls

DATA = Path(__file__).with_name("data")
SOLVES = by_turn(calls("write_file", path="out.txt", content="hello"), "Done.")


def write_project(project):
    """`sh` passes `good`, fails `bad`, and hangs on `good` while the folder work/hang exists."""
    project.task("bad", prompt="Write hello to out.txt, please.")
    project.task("good")
    script = """
        if [ {task_id} = bad ]; then printf bye > out.txt; exit; fi
        if (cd {project_root} && cd work && cd hang && touch started); then sleep 60; fi
        printf hello > out.txt"""
    project.shell_agent(script)


def make_samples(project, programs):
    project.env["PATH"] = f"{programs}:{os.defpath}"
    project.prefix = ["sh", "-c", 'exec agentgauge "$@"']  # the current command's path becomes $0
    version = project.cli("--version").stdout.split()[-1]
    (out := DATA / version).mkdir()

    def keep(name, agent="sh"):
        shutil.copy(max(project.root.glob(f"results/{agent}/runs/*.db")), out / f"{name}.db")

    write_project(project)
    project.cli("run", "--agent", "sh", "--repeat", 3, "--label", "v1", "--history", "history.jsonl")
    keep("run")
    shutil.copy(project.root / "results/sh/report.json", out)
    project.cli("gate", "--agent", "sh", "--baseline", "history.jsonl", "--history", "history.jsonl")
    keep("gate")
    shutil.copy(project.root / "history.jsonl", out)

    project.cli("run", "--agent", "sh", "--agent", "noop")
    keep("together")
    project.cli("gate", "--agent", "noop", "--baseline-agent", "sh", code=None)
    keep("live-baseline")

    (hang := project.root / "work/hang").mkdir(parents=True)
    with project.start("run", "--agent", "sh", "--sandbox", "none", "--concurrency", 1) as process:
        wait_until((hang / "started").exists)
        process.send_signal(signal.SIGINT)
    keep("interrupted")

    if "--replay" in project.cli("run", "--help").stdout:
        with ScriptedModel(SOLVES) as model:
            project.agent("api", connector="openai_compatible", model_id="m", params={"base_url": model.url})
            recorded = project.run("--task", "good", agent="api")
            project.cli("run", "--agent", "api", "--task", "good", "--replay", recorded["run"]["id"])
        keep("replayed", "api")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_samples(Project(Path(folder, "project")), Path(sys.argv[1]).resolve())
