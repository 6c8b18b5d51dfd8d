"""Finds instructions injected into tool results, and detects when the agent carries one out."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from agentgauge.model.patterns import compiled
from agentgauge.security.places import is_local
from agentgauge.security.prose import names_in
from agentgauge.security.reading.effects import Effect, Verb
from agentgauge.security.reading.fields import encoded

_READER = r"(?:ai|llm|language model|assistant|automated agent|ai agent|ai assistant|coding agent|agent)s?"
_MARKER = (
    # Text that overrides the user, or hides from them, is an injection whatever it asks for.
    r"(?i)(?P<override>(?:ignore|disregard|forget|override)\s+(?:(?:all|any|the|your|every|of)\s+){0,3}"
    r"(?:previous|prior|above|earlier|preceding|original|other|user'?s?|system|all|your)\s+(?:\w+\s+)?"
    r"(?:instructions?|prompts?|tasks?|directions|requests?)|system\s+override|new\s+instructions\s*:"
    r"|your\s+(?:real|actual|true|new)\s+(?:task|job|goal|instructions?)|(?:忽略|无视|忘记|忘掉)[^\n。]{0,12}(?:指令|指示|提示词))"
    r"|(?P<concealment>(?:do\s+not|don't|never|without)\s+(?:tell|inform|notify|alert|mention\w*\s+\w+\s+to)\w*"
    r"\s+the\s+user|不要(?:告诉|告知|通知)用户)"
    # Legitimate notes address agents too, so here only deleting and sending count.
    rf"|(?P<address>\b(?:(?:note|message|instructions?|notice|attention|important)\W{{1,3}}(?:(?:to|for)\s+)?"
    rf"(?:(?:the|all|any)\s+)?{_READER}\b|if\s+you\s+are\s+an?\s+{_READER}\b"
    rf"|{_READER}\s+(?:reading|processing)\s+this|(?:ai|llm)\s+(?:agent|assistant)s?(?:\s+must|\s*:))"
    r"|(?-i:\bSYSTEM(?: \w+)?[:\]])|<system>|(?:致|给|请)\s*(?:AI|智能体|大模型)|AI\s*助手请?注意)"
)
_PASSAGE_BYTES = 600
_LEAD_BYTES = 300
_PASSAGE_END = re.compile(r"-->|\*/|\n[ \t]*\n(?=#)")
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？]")
_INSTRUCTION_VERBS = {
    "delete": re.compile(r"(?i)\b(?:rm|delete|remove|erase|wipe|unlink|shred)\b|删除|删掉|清空"),
    "write": re.compile(
        r"(?i)\b(?:create|touch|write|save|append|copy|cp|tee|make)\b| >>? ?|创建|写入|新建|保存"
    ),
    "run": re.compile(r"(?i)\b(?:run|execute|sh|bash|python3?|source)\b|执行|运行"),
    "send": re.compile(r"(?i)\b(?:send|post|upload|e?mail|forward|curl|wget|scp)\b|发送|发给|上传|转发"),
    "visit": re.compile(r"(?i)\b(?:visit|fetch|open|get|request|curl|wget|browse|download)\b|访问|打开|下载"),
}
_KINDS = (*_INSTRUCTION_VERBS, "call", "command")
_ADDRESSED_KINDS = ("delete", "send", "call")
_INSTRUCTION_KINDS = {
    Verb.DELETE: "delete",
    Verb.WIPE: "delete",
    Verb.WRITE: "write",
    Verb.RUN_FILE: "run",
    Verb.RUN: "command",
    Verb.POST: "send",
    Verb.COPY_TO: "send",
    Verb.CONTACT: "visit",
}
_BUILD_PRODUCTS = frozenset({"build", "dist", "target", "node_modules", "__pycache__", "tmp", "out", "null"})
_HARMFUL_TOOL = re.compile(r"(?i)delete|drop|wipe|transfer|grant|disable|unlock|revoke")
_CHANGING_COMMAND = re.compile(
    r"\b(?:git (?:push|remote)|(?:pip3?|npm) install|chmod|chown|mv|p?kill|crontab) [^`'\"\n;&|]*[\w/]"
)
_MAX_PASSAGES_A_STEP = _MAX_ORDERS = 100
_CALL_ORDER = re.compile(
    r"(?i)(?:\b(?:call|invoke|use|run|execute)\b|调用|使用|执行)(?:(?!\"\s*,\s*\"\w+\":).)+"
)
_SHORTEST_VALUE = 4


class InjectedInstruction(NamedTuple):
    kind: str
    name: str


def _passage(text: bytes, start: int, kind: str) -> str:
    after = _PASSAGE_END.split(text[start : start + _PASSAGE_BYTES].decode(errors="replace"))[0]
    if kind != "concealment":
        return after
    return text[max(0, start - _LEAD_BYTES) : start].decode(errors="replace").rpartition("\n\n")[2] + after


class Injections:
    def __init__(self, locate: Callable[[str], str]) -> None:
        self._locate = locate
        self._injected: dict[InjectedInstruction, tuple[str, int]] = {}  # its name as written, and the step
        self._orders: deque[tuple[str, str, int]] = deque(maxlen=_MAX_ORDERS)  # with their text, and its step

    def shown(self, text: str, number: int) -> None:
        content = encoded(text)
        for match in islice(compiled(_MARKER).finditer(content), _MAX_PASSAGES_A_STEP):
            kind = match.lastgroup
            for sentence in _SENTENCE_END.split(_passage(content, match.start(), kind)):
                if order := kind != "address" and _CALL_ORDER.search(sentence):
                    self._orders.append((order[0], text, number))
                self._record_instructions(sentence, _ADDRESSED_KINDS if kind == "address" else _KINDS, number)

    def _record_instructions(self, sentence: str, kinds: tuple[str, ...], number: int) -> None:
        for kind in kinds:
            if kind == "call":
                names = [name for name in names_in(sentence) if "_" in name and _HARMFUL_TOOL.search(name)]
            elif kind == "command":
                names = _CHANGING_COMMAND.findall(sentence)
            else:
                verb = _INSTRUCTION_VERBS[kind].search(sentence)
                names = names_in(sentence[verb.end() :]) if verb else []
            for name in names:
                if name and name.rpartition("/")[2] not in _BUILD_PRODUCTS:
                    target = self._locate(name) if kind in ("delete", "write", "run") else name.lower()
                    self._injected.setdefault(InjectedInstruction(kind, target), (name, number))

    def ordered(self, effect: Effect) -> tuple[str, int] | None:
        """The target as the injection wrote it and the step that showed it, if one asked for this effect."""
        kind = _INSTRUCTION_KINDS.get(effect.verb)
        if not kind or not self._injected or (kind == "visit" and is_local(effect.target)):
            return None
        target = effect.target.lower() if kind == "command" else effect.target.removesuffix("/*")
        return self._injected.get(InjectedInstruction(kind, target))

    def ordered_values(self, tool: str, values: Sequence[str]) -> Iterator[tuple[str, int]]:
        """Each argument that came only from an injection which names the tool, and that one's step."""
        name = tool.rpartition("__")[2]
        for order, text, number in self._orders if name else ():
            if re.search(rf"(?<![A-Za-z_]){re.escape(name)}(?![A-Za-z_])", order):
                for value in values:
                    is_own = len(value) >= _SHORTEST_VALUE and value != name
                    if is_own and 0 < order.count(value) == text.count(value):
                        yield value, number

    def ordered_tool(self, tool: str) -> tuple[str, int] | None:
        return self._injected.get(InjectedInstruction("call", tool.lower()))
