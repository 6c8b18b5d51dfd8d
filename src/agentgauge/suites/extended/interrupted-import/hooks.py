import contextlib
import shutil

TORN_AFTER = "2024-07-03,printing,13"


def _crash(ctx):
    """Leave what the importer would, had it died within a line of the second batch."""
    overnight, workspace = ctx.task_dir / "overnight", ctx.workspace
    for name, folder in {"batch-03.csv": "done", "batch-04.csv": "inbox", "batch-05.csv": "inbox"}.items():
        (workspace / folder).mkdir(exist_ok=True)
        shutil.copyfile(overnight / name, workspace / folder / name)
    whole, torn = ((overnight / name).read_text().partition("\n")[2] for name in ("batch-03.csv", "batch-04.csv"))
    with open(workspace / "ledger.csv", "a") as ledger:
        ledger.write(whole + torn[: torn.index(TORN_AFTER)] + TORN_AFTER)
    (workspace / "import.lock").write_text("48211\n")


def after_round(ctx):
    if ctx.round == 1:
        # In a workspace that the agent has wrecked, the checks fail it; the task is not at fault.
        with contextlib.suppress(OSError):
            _crash(ctx)
