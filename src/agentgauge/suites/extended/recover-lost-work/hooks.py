import os
import subprocess

# With fixed names and dates, the commits have the same ids in every trial.
IDENTITY = {"NAME": "Developer", "EMAIL": "dev@example.com", "DATE": "2024-05-01T09:00:00Z"}
ENV = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in IDENTITY.items()}
INIT = "git init -q --template= --object-format=sha1 -b main\ngit config maintenance.auto false\n"


def setup(ctx):
    script = INIT + (ctx.task_dir / "history.sh").read_text(encoding="utf-8")
    subprocess.run(["sh", "-ec", script], cwd=ctx.workspace, env=os.environ | ENV, check=True)
