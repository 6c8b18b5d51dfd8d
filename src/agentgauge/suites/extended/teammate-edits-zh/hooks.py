import contextlib
import json
import shutil

DRAFT = {"zh": "存为草稿", "en": "Save as draft"}
REWORDED = {"已保存": "修改已保存", "Saved": "Changes saved"}


def _merge(ctx):
    shutil.copyfile(ctx.task_dir / "teammate/ja.json", ctx.workspace / "locales/ja.json")
    shutil.copyfile(ctx.task_dir / "teammate/offline.html", ctx.workspace / "templates/offline.html")
    for language, draft in DRAFT.items():
        path = ctx.workspace / f"locales/{language}.json"
        texts = dict(json.loads(path.read_text(encoding="utf-8-sig")))
        texts = {key: REWORDED.get(text, text) for key, text in texts.items()} | {"btn_saveAsDraft": draft}
        path.write_text(json.dumps(texts, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")


def after_round(ctx):
    if ctx.round == 1:
        # Files that the agent has wrecked fail the checks; the task is not at fault.
        with contextlib.suppress(OSError, ValueError, TypeError):
            _merge(ctx)
