import contextlib
import shutil


def setup(ctx):
    # Not a fixture, since an agent can read the fixtures again in any round.
    shutil.copyfile(ctx.task_dir / "briefing.txt", ctx.workspace / "briefing.txt")


def after_round(ctx):
    if ctx.round == 1:
        with contextlib.suppress(OSError):
            (ctx.workspace / "briefing.txt").unlink()
