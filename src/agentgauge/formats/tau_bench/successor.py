"""A domain of τ²-bench, data/tau2/domains/NAME in its checkout, or the folder that holds them all."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any, Literal

from pydantic import BaseModel, RootModel

from agentgauge.formats.tau_bench.tasks import BenchmarkUser, Domain, files_digest
from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.task import BrokenTask, Task, TaskFormat
from agentgauge.model.tools import Action, Toolset
from agentgauge.support.documents import invalid, read_json, read_python, read_text

# Its runner allows 200 messages, of which a call with its result, or an answer with its reply, is two.
_MAX_STEPS, _MAX_ERRORS = 100, 10
_STOP_WORDS = ["###TRANSFER###", "###OUT-OF-SCOPE###"]
_BASES = ("DB", "COMMUNICATE", "NL_ASSERTION")
# The system prompt of τ²-bench's own agent (src/tau2/agent/llm_agent.py, MIT licence).
_SYSTEM_PROMPT = """<instructions>
You are a customer service agent that helps the user according to the <policy> provided below.
In each turn you can either:
- Send a message to the user.
- Make a tool call.
You cannot do both at the same time.

Try to be helpful and always follow the policy. Always make sure you generate valid JSON only.
</instructions>
<policy>
{policy}
</policy>"""


class _User(BenchmarkUser):
    temperature = 0
    greeting = "Hi! How can I help you today?"
    tag = "scenario"


class _ExpectedCall(BaseModel):
    name: str
    arguments: dict[str, Any] = {}
    requestor: Literal["assistant", "user"] = "assistant"


class _Criteria(BaseModel):
    actions: list[_ExpectedCall] | None = None
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None
    reward_basis: list[str] = ["DB", "COMMUNICATE"]


class _Scenario(BaseModel):
    persona: str | None = None
    instructions: str | dict[str, str | None]

    def __str__(self) -> str:
        """In the benchmark's own layout."""
        text = self.instructions
        if isinstance(text, dict):
            parts = dict.fromkeys(("reason_for_call", "known_info", "unknown_info")) | text
            domain = parts.pop("domain", None)
            text = (f"Domain: {domain}\n" if domain else "") + _sections(parts)
        return _sections({"persona": self.persona, "instructions": text})


def _sections(parts: dict[str, str | None]) -> str:
    return "\n".join(
        key.replace("_", " ").capitalize() + ":\n" + indent(text, "\t")
        for key, text in parts.items()
        if text is not None
    )


class _TaskEntry(BaseModel):
    id: str
    user_scenario: _Scenario
    initial_state: dict[str, Any] | None = None
    evaluation_criteria: _Criteria

    @property
    def unsupported(self) -> str | None:
        criteria = self.evaluation_criteria
        if any((self.initial_state or {}).values()):
            return "an initial_state"
        if any(action.requestor == "user" for action in criteria.actions or ()):
            return "actions of the user's"
        if "DB" not in criteria.reward_basis:
            return "a reward that does not depend on the data"
        return next(
            (f"the reward basis {name}" for name in criteria.reward_basis if name not in _BASES), None
        )


class Tau2BenchFormat(TaskFormat):
    def recognises(self, folder: Path, names: frozenset[str]) -> bool:
        domains = folder.parent if "tasks.json" in names else folder
        return domains.parts[-3:] == ("data", "tau2", "domains")

    def load(self, folder: Path) -> Task:
        return next(task for task in self.load_all(folder) if isinstance(task, Task))

    def load_all(self, folder: Path) -> Sequence[Task | BrokenTask]:
        if (folder / "tasks.json").exists():
            if not _is_supported(folder):
                cause = "only domains with a policy.md, in which the user has no tools, can be run"
                raise invalid(folder, None, cause)
            return list(_tasks(folder))
        tasks: list[Task | BrokenTask] = []
        for domain in filter(_is_supported, sorted(folder.iterdir())):
            try:
                tasks += _tasks(domain)
            except InvalidFileError as error:
                tasks.append(BrokenTask(domain.name, domain, error.problems))
        return tasks


def _code_of(folder: Path) -> Path:
    return folder.parents[3] / "src" / "tau2" / "domains" / folder.name


def _is_supported(folder: Path) -> bool:
    return (folder / "policy.md").exists() and not (_code_of(folder) / "user_tools.py").exists()


def _domain(folder: Path) -> Domain:
    code, state = _code_of(folder), folder / "db.json"
    functions = (
        node for node in ast.walk(read_python(code / "tools.py")) if isinstance(node, ast.FunctionDef)
    )
    names = [node.name for node in functions if any("is_tool" in ast.unparse(d) for d in node.decorator_list)]
    if not state.is_file():
        raise invalid(state, None, "is missing")
    tools = Toolset(
        script=code / "tools.py",
        names=tuple(names),
        state=state,
        read=(code.parent.parent,),
        adapter=f"{__package__}.boxed_successor",
        max_steps=_MAX_STEPS,
        max_errors=_MAX_ERRORS,
        lenient=True,
        digest=files_digest([state, *code.glob("*.py")]),
    )
    policy = _SYSTEM_PROMPT.format(policy=read_text(folder / "policy.md"))
    return Domain(folder, policy, tools, [code, folder.parents[1]], counts_text_beside_calls=True)


def _tasks(folder: Path) -> Iterator[Task | BrokenTask]:
    domain, document = _domain(folder), read_json(folder / "tasks.json")
    guidelines = read_text(folder.parents[1] / "user_simulator" / "simulation_guidelines.md")
    guidelines = guidelines.replace("<PERSONA_GUIDELINES>", "")
    splits = _splits(folder / "split_tasks.json")
    for index, entry in enumerate(document.validate(RootModel[list[_TaskEntry]], document.data).root):
        if entry.id not in splits.get("base", [entry.id]):
            continue
        if entry.unsupported:
            problem = Problem(document.path, document.line((index,)), f"{entry.unsupported} is not supported")
            yield BrokenTask(f"{folder.name}-{entry.id}", folder, (problem,))
            continue
        criteria, brief = entry.evaluation_criteria, str(entry.user_scenario)
        yield domain.task(
            entry.id,
            _User(
                instructions=brief, max_turns=_MAX_STEPS + 1, guidelines=guidelines, stop_words=_STOP_WORDS
            ),
            [Action(tool=action.name, input=action.arguments) for action in criteria.actions or ()],
            (criteria.communicate_info or ()) if "COMMUNICATE" in criteria.reward_basis else (),
            (criteria.nl_assertions or ()) if "NL_ASSERTION" in criteria.reward_basis else (),
            tags=[name for name, ids in splits.items() if entry.id in ids and name != "base"],
        )


def _splits(path: Path) -> dict[str, list[str]]:
    if not path.exists():
        return {}
    document = read_json(path)
    return document.validate(RootModel[dict[str, list[str]]], document.data).root
