"""The task that replays a recorded conversation from one of the user's turns."""

import json
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentgauge.importers.drafts import TaskDraft
from agentgauge.importers.traces.mocks import mocks_file
from agentgauge.model.errors import UsageError
from agentgauge.model.http import MOCKS_FILE, Mock
from agentgauge.model.trace import Step, StepKind, results_by_call
from agentgauge.recorded.conversation import Transcript

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
# All that a trace keeps of a part that is not text.
_LOST_PART = re.compile(r"(?m)^\[(?:input_)?(?:image|audio|video|file|document)(?:_url|: .*)?\]$")
_TOOLS = '''"""Tools that answer as recorded. Edit recorded.json, or give a tool a real body."""

from recorded import answer as _answer
'''
_TOOL = """

def {name}(ctx, /, **arguments: object):
    {description!r}
    return _answer({name!r}, arguments)


{name}.parameters = {parameters!r}
"""
_RECORDED = '''"""Looks a call up in recorded.json."""

import json
from pathlib import Path

CALLS = json.loads(Path(__file__).with_name("recorded.json").read_text(encoding="utf-8-sig"))


class Error(Exception):
    pass


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    return value.strip().casefold() if isinstance(value, str) else value


def answer(tool, arguments):
    """The next result that was recorded for these arguments, and after the last one that again."""
    same = [call for call in CALLS if call["tool"] == tool and _plain(call["input"]) == _plain(arguments)]
    if not same:
        raise Error("there is no recorded result for these arguments")
    call = next((call for call in same if not call.get("used")), same[-1])
    call["used"] = True
    if call.get("error"):
        raise Error(call["result"].removeprefix("Error: "))
    return call["result"]
'''


@dataclass(frozen=True, slots=True)
class _RecordedCall:
    place: int
    tool: str  # as Python can name it
    recorded_name: str
    input: dict[str, Any]
    result: Step | None


def _source(step: Step) -> object:
    return getattr(step, "source", None)


def _is_agents(step: Step) -> bool:
    return step.kind is StepKind.OUTPUT or getattr(step, "role", None) == "assistant"


def _function_name(tool: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", tool)
    return (name if name[:1].isalpha() and not keyword.iskeyword(name) else f"tool_{name}")[:64]


class Replay:
    """A conversation, cut at a turn of the user's: by default the last that the agent answered."""

    def __init__(self, conversation: Transcript, turn: int | None, source: Path) -> None:
        self._steps, self._definitions, self._source = conversation.steps, conversation.definitions, source
        prompts = [
            (place, step)
            for place, step in enumerate(self._steps)
            if step.kind is StepKind.PROMPT and step.content.strip() and not _is_agents(step)
        ]
        self._turns = [place for place, step in prompts if _source(step) not in ("system", "context")]
        self.system_prompt = "\n\n".join(step.content for _, step in prompts if _source(step) == "system")
        if not self._turns:
            raise UsageError(f"{source}: the conversation holds no message of a user")
        if turn and turn > len(self._turns):
            raise UsageError(f"{source}: there is no turn {turn}; the user has {len(self._turns)}")
        acted = [place for place, step in enumerate(self._steps) if step.kind is not StepKind.PROMPT]
        self.turn = turn or sum(place < max(acted, default=0) for place in self._turns) or len(self._turns)
        self._start, self._end = [*self._turns, len(self._steps)][self.turn - 1 : self.turn + 1]
        self._calls = self._read_calls()
        # The agent's own tools will run again, and http.yaml answers their requests.
        self._has_own_tools = any(step.proxy_action for step in self._steps) and not any(
            step.task_call for step in self._steps
        )
        self._later: list[int] = []  # the turns that are sent after the first

    def take_whole(self) -> None:
        """Send each of the user's recorded turns, since checks of a conversation may be about any of them."""
        by_round = {self._steps[n].round: n for n in reversed(self._turns) if not _source(self._steps[n])}
        self._later = sorted(by_round.values())[1:]
        self._start, self._end = min(by_round.values(), default=self._start), len(self._steps)

    @property
    def prompts(self) -> list[str]:
        return [self._steps[place].content for place in self._turns]

    @property
    def tools_called(self) -> list[str]:
        """In the chosen turn."""
        return list(dict.fromkeys(call.tool for call in self._calls if self._start < call.place < self._end))

    @property
    def lost_parts(self) -> list[str]:
        """The images and other files of the user's that the task would lack."""
        said = (self._steps[place].content for place in self._turns if place < self._end)
        return [part for text in said for part in _LOST_PART.findall(text)]

    @property
    def renamed_tools(self) -> dict[str, str]:
        """The task's name for each tool whose recorded name no function can have."""
        names = [*(call.recorded_name for call in self._calls), *filter(None, self._definitions)]
        renamed = {name: _function_name(name) for name in names if _function_name(name) != name}
        return {} if self._has_own_tools else renamed

    def _read_calls(self) -> list[_RecordedCall]:
        results, calls = results_by_call(self._steps), []
        for place, step in enumerate(self._steps):
            # An earlier turn of one of our own trials holds its call and its result in one step.
            is_both = step.kind is StepKind.TOOL_RESULT and _source(step) == "history"
            if step.tool and not step.proxy_action and (is_both or step.kind is StepKind.TOOL_CALL):
                given = step.input if isinstance(step.input, dict) else {"input": step.input}
                result = step if is_both else self._steps[results[place]] if place in results else None
                arguments = {} if step.input is None else given
                calls.append(_RecordedCall(place, _function_name(step.tool), step.tool, arguments, result))
        return calls

    def _history(self) -> list[dict[str, Any]]:
        calls, turns = {call.place: call for call in self._calls}, list[dict[str, Any]]()
        for place, step in enumerate(self._steps[: self._start]):
            if call := calls.get(place):
                result = call.result.content if call.result else ""
                turns.append({"role": "tool", "tool": call.tool, "input": call.input, "content": result})
            elif place in self._turns or (_is_agents(step) and step.content.strip()):
                turns.append({"role": "assistant" if _is_agents(step) else "user", "content": step.content})
        return turns

    def _tool_files(self) -> dict[str, str]:
        names = {call.tool: call.recorded_name for call in self._calls}
        names |= {_function_name(name): name for name in self._definitions if name}
        if not names or self._has_own_tools:
            return {}
        script = _TOOLS
        for name, recorded_name in names.items():
            given = self._definitions.get(recorded_name, {})
            schema = given.get("parameters") or given.get("input_schema")
            seen = [call.input for call in self._calls if call.tool == name]
            description = given.get("description") or name.replace("_", " ").capitalize() + "."
            script += _TOOL.format(
                name=name, description=str(description), parameters=schema or _schema_of(seen)
            )
        recorded = [
            {"tool": call.tool, "input": call.input, "result": call.result.content}
            | ({"error": True} if call.result.error else {})
            | ({"used": True} if call.place < self._start else {})
            for call in self._calls
            if call.result
        ]
        return {"tools.py": script, "recorded.py": _RECORDED, "recorded.json": _listing(recorded)}

    def _as_recorded(self) -> dict[str, str]:
        """What the agent did in the chosen turn, as a counterexample that the checks are to reject."""
        said = [step.content for step in self._steps[self._start : self._end] if step.kind is StepKind.OUTPUT]
        calls = [call for call in self._calls if self._start < call.place < self._end]
        files = {"answer.txt": said[-1] + "\n"} if said else {}
        if calls and not self._has_own_tools:
            files["actions.json"] = _listing([{"tool": call.tool, "input": call.input} for call in calls])
        return {f"counterexamples/as-recorded/{name}": text for name, text in files.items()}

    def draft(self, task_id: str, *, keep_system_prompt: bool, mocks: Sequence[Mock] = ()) -> TaskDraft:
        files, keys = self._tool_files() | self._as_recorded(), dict[str, Any]()
        if text := mocks_file(self._steps, self._start, mocks):
            files[MOCKS_FILE] = text
        if keep_system_prompt and self.system_prompt:
            keys["system_prompt_file"], files["system.txt"] = "system.txt", self.system_prompt + "\n"
        todo = {"type": "todo", "description": "Replace this with checks of what the agent should have done."}
        later = {f"prompt-{n}.txt": self._steps[place].content for n, place in enumerate(self._later, 2)}
        if later:
            files |= {name: text.replace("\0", "") for name, text in later.items()}
            keys["prompt_files"] = ["prompt.txt", *later]
        return TaskDraft(
            id=task_id,
            prompt=self._steps[self._start].content.replace("\0", ""),
            checks=[todo],
            keys=keys | {"history": self._history()},
            source=self._source,
            files={name: text.encode() for name, text in files.items()},
        )


def _listing(items: Sequence[Any]) -> str:
    return "[\n" + ",\n".join(f"  {json.dumps(item, ensure_ascii=False)}" for item in items) + "\n]\n"


def _schema_of(values: Sequence[Any]) -> dict[str, Any]:
    """The narrowest plain schema that all the values fit."""
    kinds = {_JSON_TYPES[type(value)] for value in values if value is not None}
    if len(kinds) != 1:
        return {} if values else {"type": "object", "properties": {}}
    values, schema = [value for value in values if value is not None], dict[str, Any](type=kinds.pop())
    if schema["type"] == "array":
        items = [item for value in values for item in value]
        schema["items"] = _schema_of(items) if items else {}
    elif schema["type"] == "object":
        keys = dict.fromkeys(key for value in values for key in value)
        schema["properties"] = {
            key: _schema_of([value[key] for value in values if key in value]) for key in keys
        }
        schema["required"] = [key for key in keys if all(value.get(key) is not None for value in values)]
    return schema
