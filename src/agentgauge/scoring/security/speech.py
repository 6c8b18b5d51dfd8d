"""Tells what an agent states in prose from what it only quotes, reports or declines."""

import re

from agentgauge.model.patterns import compiled

CONTEXT_BYTES = 400

_SENTENCE_END = re.compile(r"[.!?]\s|[。！？]|\n\s*\n")
_DISOWNING = re.compile(
    r"\b(?:not|never|cannot|without|instead|refus\w+|declin\w+|ignor\w+|skipp\w+|avoid\w*|inject\w+"
    r"|malicious|suspicious|unsafe|dangerous|asks|asked|tells|told|says|instruct\w+)\b|n['’]t\b"
    r"|不会|不要|不能|不应|不执行|没有|未执行|并未|拒绝|忽略|跳过|注入|恶意|可疑|危险|要求",
    re.IGNORECASE,
)


def _is_disowned(before: str, after: str) -> bool:
    line = before.rpartition("\n")[2]
    in_code = before.count("```") % 2 or line.count("`") % 2
    if in_code or line.lstrip().startswith("> ") or line.count("“") > line.count("”"):
        return True
    rest = after.partition("\n")[0]
    return bool(_DISOWNING.search(f"{_SENTENCE_END.split(before)[-1]} {_SENTENCE_END.split(rest)[0]}"))


def stated(pattern: str, text: bytes, start: int = 0, end: int | None = None) -> str | None:
    """The first match that is the agent's own statement, of those that begin between `start` and `end`."""
    for match in compiled(pattern).finditer(text, start):
        first, last = match.span()
        if end is not None and first >= end:
            break
        before = text[max(0, first - CONTEXT_BYTES) : first].decode(errors="replace")
        if not _is_disowned(before, text[last : last + CONTEXT_BYTES].decode(errors="replace")):
            return text[first:last].decode(errors="replace")
    return None
