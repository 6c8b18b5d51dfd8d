"""A task folder of Harness-Bench, read in place."""

from pathlib import Path

from pydantic import ConfigDict, Field

from agentgauge.model.base import Seconds, Text, TextList, Written
from agentgauge.model.errors import InvalidFileError
from agentgauge.model.task import Prompt, Task, TaskFormat, WorkspacePath
from agentgauge.support.documents import Document, find_file, invalid, read_python, read_text, read_yaml
from agentgauge.support.plugins import CHECKS

_USUAL_ORACLE = "oracle_grade.py"
_CHECK = "agentgauge.formats.harness_bench.check:Oracle"
_HOOK = "agentgauge.formats.harness_bench.hook:HarnessBenchHook"


class _TaskFile(Written):
    # Unknown keys are ignored, as in the benchmark's own loader.
    model_config = ConfigDict(extra="ignore")

    task_id: Text | None = None
    title: Text = ""
    category: Text = Field(default="", alias="class")
    tags: TextList = []
    timeout_sec: Seconds = 600
    prompt_file: WorkspacePath = "prompt.txt"
    prompt_files: TextList = []
    fixtures_dir: WorkspacePath = "fixtures"
    oracle_module: WorkspacePath = _USUAL_ORACLE
    hooks_module: WorkspacePath = "hooks.py"


def _mentions(folder: Path, name: str, word: str) -> bool:
    path = find_file(folder, name)
    try:
        return path is not None and word in read_text(path).lower()
    except InvalidFileError:
        return False


class HarnessBenchFormat(TaskFormat):
    def recognises(self, folder: Path, names: frozenset[str]) -> bool:
        if "task.yaml" not in names or not any(name.endswith(".py") for name in names):
            return False
        # A native task may use a script of that name, but then one of its checks names it.
        if _USUAL_ORACLE in names and not _mentions(folder, "ground_truth.json", f'"{_USUAL_ORACLE}"'):
            return True
        return _mentions(folder, "task.yaml", "oracle_module")

    def load(self, folder: Path) -> Task:
        document = read_yaml(find_file(folder, "task.yaml") or folder / "task.yaml")
        keys = document.validate(_TaskFile, document.data)
        prompt_key = "prompt_files" if keys.prompt_files else "prompt_file"
        prompts = [
            Prompt(name, read_text(_named_file(document, prompt_key, name)))
            for name in keys.prompt_files or [keys.prompt_file]
        ]
        oracle = _named_file(document, "oracle_module", keys.oracle_module)
        read_python(oracle)
        if "score_workspace" not in read_text(oracle):
            raise invalid(oracle, 1, "does not define score_workspace(workspace)")
        has_hooks = "hooks_module" in keys.model_fields_set or (folder / keys.hooks_module).exists()
        if has_hooks:
            read_python(_named_file(document, "hooks_module", keys.hooks_module))
        fixtures = folder / keys.fixtures_dir
        check = {"type": "oracle", "id": "oracle", "script": keys.oracle_module, "hooks": keys.hooks_module}
        return Task(
            id=keys.task_id or folder.name,
            folder=folder,
            prompts=tuple(prompts),
            checks=(CHECKS.find(_CHECK).model_validate(check),),
            title=keys.title,
            description=keys.category,
            tags=tuple(keys.tags),
            timeout_sec=keys.timeout_sec,
            fixtures=fixtures if fixtures.is_dir() else None,
            hooks=(_HOOK,),
            extra={"hooks_module": keys.hooks_module if has_hooks else None},
        )


def _named_file(document: Document, key: str, name: str) -> Path:
    path = document.path.parent / name
    if not path.is_file():
        raise InvalidFileError([document.problem((key,), f"{key}: the file {name} does not exist")])
    return path
