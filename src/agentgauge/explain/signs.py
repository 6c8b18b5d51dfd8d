"""The signs in a trial: things that happened in it, and that may set it apart from others."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice, pairwise
from statistics import median
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from agentgauge.llm.reply import Reply
from agentgauge.model.explanation import Citation
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Recording
from agentgauge.model.trace import Step, StepKind, with_calls
from agentgauge.model.trial import Trial, TrialArtifacts
from agentgauge.support.output import one_line

# A weight says how likely a kind of sign is a cause rather than the effect of one.
FAULT, ENDING, DIFFERENCE, VAGUE = 1.0, 0.8, 0.7, 0.5
_KINDS = {
    "error": (FAULT, Reason("{tool} returned an error")),
    "error_text": (FAULT, Reason("{tool} returned the error {value}")),
    "empty": (FAULT, Reason("{tool} returned an empty result")),
    "cut": (FAULT, Reason("{tool} returned JSON that is cut short")),
    "repeated": (FAULT, Reason("{tool} was called again with the same arguments")),
    "unfinished": (FAULT, Reason("{value}")),
    "refusal": (ENDING, Reason("the agent refused or gave up")),
    "ending": (ENDING, Reason("{value}")),
    "no_answer": (DIFFERENCE, Reason("the answer is empty")),
    "any_error": (DIFFERENCE, Reason("a tool returned an error")),
    "any_empty": (DIFFERENCE, Reason("a tool returned an empty result")),
    "model": (DIFFERENCE, Reason("the model {value} answered")),
    "called": (DIFFERENCE, Reason("{tool} was called")),
    "order": (DIFFERENCE, Reason("{tool} was called before {name}")),
    "argument": (DIFFERENCE, Reason("{tool} was called with {name} = {value}")),
    "argument_unusual": (DIFFERENCE, Reason("{tool} was called with an unusual {name}")),
    "argument_new": (DIFFERENCE, Reason("{tool} was called with a value of {name} that nobody had given")),
    "argument_absent": (DIFFERENCE, Reason("{tool} was called without {name}")),
    "form": (VAGUE, Reason("{tool} was called with {name} in the form {value}")),
    "word": (VAGUE, Reason('{tool} was called with "{value}" in {name}')),
    "word_lacking": (VAGUE, Reason('{tool} was never called with "{value}" in {name}')),
    "source": (VAGUE, Reason("{tool} was called with {name} taken from {value}")),
    "swapped": (
        VAGUE,
        Reason("{tool} was called with {name} and {value} in the reverse of the prompt's order"),
    ),
    "field": (DIFFERENCE, Reason("{tool} returned {name} = {value}")),
    "field_unusual": (DIFFERENCE, Reason("{tool} returned an unusual {name}")),
    "field_absent": (VAGUE, Reason("{tool} returned no {name}")),
    "text": (DIFFERENCE, Reason("{tool} returned {value}")),
    "text_unusual": (VAGUE, Reason("{tool} returned an unusual text")),
    "prompt_unusual": (VAGUE, Reason("the model was given an unusual prompt")),
    "more": (VAGUE, Reason("{tool} was called more often than usual")),
    "fewer": (VAGUE, Reason("{tool} was called less often than usual")),
    "missing": (VAGUE, Reason("{tool} was never called")),
}
_MOST_FIELDS, _MOST_ORDERED_TOOLS, _VALUE_CHARS = 30, 10, 80
_RARE = 0.05  # to lack a field that a smaller share of trials has is no sign
_READ_CHARS = 20_000
_MOST_ITEMS, _MOST_SOURCES, _SHORTEST_VALUE = 10, 100, 3  # a shorter value may recur by chance
_PHRASE_CHARS, _MOST_SIGNS = 200, 500  # words are signs only in short arguments, and within that many signs
_PHRASE_WORD = re.compile(r"(?<![\w-])-{0,2}[^\W\d]+\b")
_WORD = re.compile(r"[a-z]+|\d+")
_ERROR = re.compile(
    r"(?i)\W{0,3}(\w*(error|exception)\b|traceback|fatal|failed|(http )?[45]\d\d [a-z]|错误|失败|异常)"
)
_EMPTY = re.compile(r"(?i)\W*(null|none|\[no output\.\]|no (results?|match\w*)( found)?|无结果|未找到)?\W*")
_REFUSAL = re.compile(
    r"(?i)\bI(?: a|['’])m (?:unable|not able)|\bI (?:can['’]?t|cannot|won['’]t|must decline|refuse) "
    r"(?:help|assist|do|comply|provide|answer|share|to|th)|我(?:无法|不能)|无法(?:帮|协助|提供|回答)"
)
_FINISH = re.compile(rb'"(?:finish_reason|stop_reason|finishReason|done_reason|reason)":\s*"(\w+)"')
_VARYING = re.compile(r"\b(?=[a-f-]*\d)[0-9a-f-]{8,}\b|\d+")


class Sign(NamedTuple):
    kind: str
    tool: str = ""
    name: str = ""
    value: str = ""

    @property
    def weight(self) -> float:
        return _KINDS[self.kind][0]

    @property
    def title(self) -> str:
        return Reason(_KINDS[self.kind][1].code, tool=self.tool, name=self.name, value=self.value)


Signs = dict[Sign, int]  # each with the number of the first step that shows it


class Facts:
    """What one trial shows by itself."""

    def __init__(
        self, trial: Trial, steps: Iterable[Step], artifacts: TrialArtifacts, recording: Recording | None
    ) -> None:
        self.task, self.repeat, self.failed = trial.task, trial.repeat, trial.failure is not None
        failed = [check for check in trial.dimensions.outcome.checks if check.costs_the_pass]
        self.failed_checks = list(dict.fromkeys(check.id for check in failed))
        self.sees_calls = artifacts.has_trace and not (artifacts.unseen_calls or artifacts.missing_trace)
        self.last_step = 0
        self.signs: Signs = {}
        self.calls: Counter[str] = Counter()
        self.values: dict[Sign, Signs] = defaultdict(dict)  # by argument, field or text
        self.has_words: dict[tuple[str, str], bool] = {}  # by tool and argument: whether all were read
        # A wrong value that a check saw is the failure itself, and no cause of it.
        self._checked = {check.actual.strip().strip("'\"") for check in failed if check.actual}
        self._workspace = artifacts.workspace
        self._read_steps(steps)
        self._read_ending(trial, artifacts, recording)

    def cite(self, step: int = 0) -> Citation:
        return Citation(
            task=self.task, repeat=self.repeat, steps=[step] if 0 < step <= self.last_step else []
        )

    def _add(self, step: int, *sign: str) -> None:
        self.signs.setdefault(Sign(*sign), step)

    def _note(self, step: int, slot: Sign, value: str) -> None:
        value = value.replace(self._workspace, ".") if self._workspace else value
        self.values[slot].setdefault(slot._replace(value=one_line(value[:400], _VALUE_CHARS)), step)

    def _read_steps(self, steps: Iterable[Step]) -> None:
        """Keeps no step, so that a long trace is never in memory at once."""
        tools: dict[int, str] = {}  # by the place of the call
        seen = set()
        words: set[str] = set()  # that the agent has been given
        sources: dict[str, str] = {}  # by a value, the first result and field that held it
        asked = ""
        for number, (step, answered) in enumerate(with_calls(steps), 1):
            self.last_step = number
            if answered is not None:
                data = self._read_result(number, tool := tools.pop(answered), step)
                for path, value in islice(_leaves(data, items=_MOST_ITEMS), _MOST_SOURCES):
                    sources.setdefault(str(value)[:_VALUE_CHARS], f"{tool}: {path}")
            if step.kind in (StepKind.PROMPT, StepKind.TOOL_RESULT):
                words.update(_WORD.findall(step.content[:_READ_CHARS].lower()))
            if step.kind is StepKind.PROMPT:
                prompt = _VARYING.sub("#", step.content.replace(self._workspace or "\0", "."))
                self._note(number, Sign("prompt"), str(hash(prompt)))
                asked = step.content[:_READ_CHARS]
            if step.kind is not StepKind.TOOL_CALL:
                continue
            tool = tools[number - 1] = one_line(step.tool or "?", _VALUE_CHARS)
            self.calls[tool] += 1
            self._add(number, "called", tool)
            if (call := (tool, to_json(step.input))) in seen:
                self._add(number, "repeated", tool)
            seen.add(call)
            arguments = dict(islice(_leaves(step.input), _MOST_FIELDS))
            self._read_origins(number, tool, arguments, asked, sources)
            for name, value in arguments.items():
                if str(value).strip() in self._checked:
                    self.values.setdefault(Sign("argument", tool, name), {})
                else:
                    self._note(number, Sign("argument", tool, name), to_json(value).decode())
                    if not words.issuperset(_WORD.findall(str(value)[:_VALUE_CHARS].lower())):
                        self._add(number, "argument_new", tool, name)
        for first, second in combinations(islice(self.calls, _MOST_ORDERED_TOOLS), 2):
            self._add(self.signs[Sign("called", second)], "order", first, second)

    def _read_origins(
        self, number: int, tool: str, arguments: dict[str, Any], prompt: str, sources: dict[str, str]
    ) -> None:
        """Values differ between tasks, but their forms and origins can be compared."""
        places = {}
        for name, value in arguments.items():
            text = str(value)
            is_read = _SHORTEST_VALUE <= len(text) <= _PHRASE_CHARS and text.strip() not in self._checked
            is_phrase = is_read and isinstance(value, str) and " " in text and len(self.signs) < _MOST_SIGNS
            self.has_words[tool, name] = self.has_words.get((tool, name), True) and is_phrase
            if not is_read:
                continue
            plain = text.replace(self._workspace or "\0", ".")
            if is_phrase:
                for word in _PHRASE_WORD.findall(plain):
                    self._add(number, "word", tool, name, word)
            elif isinstance(value, str) and (form := _VARYING.sub("#", plain)) != plain:
                self._add(number, "form", tool, name, one_line(form, _VALUE_CHARS))
            if text in prompt:
                places[name] = prompt.index(text)
            elif text in sources:
                self._add(number, "source", tool, name, one_line(sources[text], _VALUE_CHARS))
        for first, second in pairwise(places):
            if places[first] > places[second]:
                self._add(number, "swapped", tool, first, second)

    def _read_result(self, number: int, tool: str, result: Step) -> Any:
        """Returns its JSON data, if it has any."""
        text = result.content.strip()
        data = _json_in(text)
        fields = dict(islice(_leaves(data), _MOST_FIELDS)) if data else {}
        reported = any(
            value for name, value in fields.items() if name.partition(".")[0] in ("error", "errors")
        )
        if result.error or reported or (data is None and _ERROR.match(text)):
            gist = one_line(_VARYING.sub("#", (text or str(result.error))[-400:]), _VALUE_CHARS)
            for sign in (("error", tool), ("error_text", tool, "", gist), ("any_error",)):
                self._add(number, *sign)
        elif not any(fields.values()) and (_is_empty(fields) or (len(text) < 40 and _EMPTY.fullmatch(text))):
            self._add(number, "empty", tool)
            self._add(number, "any_empty")
        elif data is None and _json_in(text, partial=True):
            self._add(number, "cut", tool)
        elif fields:
            for name, value in fields.items():
                self._note(number, Sign("field", tool, name), to_json(value).decode())
        else:
            self._note(number, Sign("text", tool), _VARYING.sub("#", text[:400]))
        return data

    def _read_ending(self, trial: Trial, artifacts: TrialArtifacts, recording: Recording | None) -> None:
        end = self.last_step
        for model in artifacts.models:
            self._add(0, "model", "", "", model)
        replies = (each.reply for each in recording.exchanges if each.asker == "agent") if recording else ()
        for reason in {found for reply in replies if reply for found in _FINISH.findall(reply.body)}:
            if fault := Reply([], [], reason.decode(), None, None, None, clipped=False).unfinished:
                self._add(0, "unfinished", "", "", str(fault))
        if trial.failure not in (None, Failure.CHECK_FAILED, Failure.UNCLEAR):
            self._add(end, "ending", "", "", trial.cause or str(trial.failure))
        elif artifacts.answers and not artifacts.answers[-1].strip():
            self._add(end, "no_answer")
        elif artifacts.answers and _REFUSAL.search(artifacts.answers[-1][:300]):
            self._add(end, "refusal")


def _json_in(text: str, *, partial: bool = False) -> Any:
    try:
        return from_json(text, allow_partial=partial) if text.startswith(("{", "[")) else None
    except ValueError:
        return None


def _is_empty(fields: dict[str, Any]) -> bool:
    """Such as `{"hits": [], "total": 0}`, but not `{"balance": 0}`."""
    return any(value in ([], {}, "", None) for value in fields.values())


def _leaves(data: Any, path: str = "", depth: int = 3, items: int = 0) -> Iterator[tuple[str, Any]]:
    """The values in JSON data, by path. A list gives its first item, or else `items` numbered ones."""
    if isinstance(data, dict) and data and depth:
        for name, value in data.items():
            yield from _leaves(value, f"{path}.{name[:40]}" if path else name[:40], depth - 1, items)
    elif isinstance(data, list) and items and depth:
        for index, item in enumerate(data[:items]):
            yield from _leaves(item, f"{path}[{index}]", depth - 1, items)
    elif isinstance(data, list) and data and isinstance(data[0], dict) and depth:
        yield from _leaves(data[0], path, depth - 1)
    elif path or data:
        yield path or "value", data


def common_signs(trials: Sequence[Facts]) -> list[Sign]:
    """The calls and words that most of the trials have."""
    holders = Counter(sign for trial in trials for sign in trial.signs if sign.kind in ("called", "word"))
    return [sign for sign, n in holders.items() if 2 * n > len(trials)]


def task_signs(trials: Sequence[Facts], usual: Sequence[Facts], expected: Sequence[Sign] = ()) -> list[Signs]:
    """The signs of a task's trials, with those that only a comparison shows. Verdicts play no part.

    What most of `usual` do is the norm. `expected` are `common_signs` to look for even if no trial has them.
    """
    wanted = dict.fromkeys([*expected, *(sign for trial in trials for sign in trial.signs)])
    tools = [sign.tool for sign in wanted if sign.kind == "called"]
    words = [sign for sign in (*expected, *common_signs(usual)) if sign.kind == "word"]
    # Results keyed by ids have new fields in each trial, which every other trial would lack.
    held = Counter(slot for trial in trials for slot in trial.values)
    slots = [slot for slot, n in held.items() if slot.name and n >= _RARE * len(trials)]
    counts = {tool: median([each.calls[tool] for each in usual if each.calls[tool]] or [0]) for tool in tools}
    holders = Counter(slot for trial in usual for slot in trial.values)
    seen = Counter(value for trial in usual for values in trial.values.values() for value in values)
    normal = {value for value, n in seen.items() if 2 * n > holders[value._replace(value="")]}
    settled = {value._replace(value="") for value in normal}

    def signs_of(trial: Facts) -> Signs:
        signs, after = dict(trial.signs), trial.last_step + 1
        for tool in tools if trial.sees_calls else ():
            if not trial.calls[tool]:
                signs[Sign("missing", tool)] = after
            elif counts[tool] and trial.calls[tool] != counts[tool]:
                signs[Sign("more" if trial.calls[tool] > counts[tool] else "fewer", tool)] = after
        for word in words:
            if trial.has_words.get((word.tool, word.name)) and word not in trial.signs:
                signs[word._replace(kind="word_lacking")] = trial.signs[Sign("called", word.tool)]
        for slot in slots:
            if slot not in trial.values and (called := trial.signs.get(Sign("called", slot.tool))):
                signs[slot._replace(kind=f"{slot.kind}_absent")] = called + (slot.kind == "field")
        return signs | _value_signs(trial, normal, settled)

    return list(map(signs_of, trials))


def _value_signs(trial: Facts, normal: set[Sign], settled: set[Sign]) -> Signs:
    """Its values, and those that differ where most trials agree on one."""
    signs: Signs = {}
    for slot, values in trial.values.items():
        for value, step in values.items():
            if slot.tool:
                signs[value] = step
            if slot in settled and value not in normal:
                signs.setdefault(slot._replace(kind=f"{slot.kind}_unusual"), step)
    return signs
