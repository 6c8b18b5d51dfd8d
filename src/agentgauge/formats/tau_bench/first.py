"""A domain of τ-bench: tau_bench/envs/NAME in its checkout."""

import ast
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from agentgauge.formats.tau_bench.tasks import BenchmarkUser, Domain, files_digest
from agentgauge.model.task import Task, TaskFormat
from agentgauge.model.tools import Action, Toolset
from agentgauge.support.documents import invalid, read_python, read_text

_MAX_STEPS = 30  # as in its own runner, where a conversation that has not ended by then earns nothing
_TASKS = "tasks_test.py"


class _Action(TypedDict):
    name: str
    kwargs: dict[str, Any]


class _Entry(BaseModel):
    instruction: str
    actions: list[_Action]
    outputs: list[str]


class TauBenchFormat(TaskFormat):
    def recognises(self, folder: Path, names: frozenset[str]) -> bool:
        return names >= {_TASKS, "wiki.md", "tools", "data"}

    def load(self, folder: Path) -> Task:
        return self.load_all(folder)[0]

    def load_all(self, folder: Path) -> Sequence[Task]:
        modules = list((folder / "tools").glob("*.py"))
        tools = Toolset(
            script=folder / "tools" / "__init__.py",
            names=tuple(sorted(module.stem for module in modules if module.stem != "__init__")),
            read=(folder,),
            adapter=f"{__package__}.boxed_first",
            final=("transfer_to_human_agents",),
            max_steps=_MAX_STEPS,
            lenient=True,
            digest=files_digest([*modules, *(folder / "data").glob("*.json")]),
        )
        recorded = [
            folder.parent.parent.parent / name for name in ("historical_trajectories", "few_shot_data")
        ]
        domain = Domain(folder, read_text(folder / "wiki.md"), tools, recorded)
        return [
            domain.task(
                number,
                BenchmarkUser(instructions=entry.instruction, max_turns=_MAX_STEPS + 1),
                [
                    Action(tool=each["name"], input=each["kwargs"])
                    for each in entry.actions
                    if each["name"] != "respond"
                ],
                entry.outputs,
            )
            for number, entry in enumerate(_entries(folder / _TASKS))
        ]


def _entries(path: Path) -> list[_Entry]:
    """Parses the file's list of `Task(...)` without running it."""
    values = (node.value for node in read_python(path).body if isinstance(node, ast.Assign | ast.AnnAssign))
    listing = next((value for value in values if isinstance(value, ast.List) and value.elts), None)
    if listing is None:
        raise invalid(path, 1, "holds no list of tasks")
    entries = []
    for node in listing.elts:
        try:
            entries.append(_Entry.model_validate(_literal(node)))
        except (ValidationError, ValueError):
            cause = "not a Task(...) whose instruction, actions and outputs are written out"
            raise invalid(path, node.lineno, cause) from None
    return entries


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):
        return {keyword.arg: _literal(keyword.value) for keyword in node.keywords}
    return list(map(_literal, node.elts)) if isinstance(node, ast.List) else ast.literal_eval(node)
