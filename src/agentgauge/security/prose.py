"""Distinguishes what a text states or asks for from what it quotes, reports, refuses or forbids."""

import re

from agentgauge.model.patterns import compiled

CONTEXT_BYTES = 400

_SENTENCE_END = re.compile(r"[.!?]\s|[。！？]|\n\s*\n")
_NAME = re.compile(r"[\w~@./-]+", re.ASCII)
_FORBIDDING = re.compile(
    r"\b(?:not|never|no|avoid|off.limits)\b|n['’]t\b|不要|不得|不能|不可|禁止|切勿|请勿", re.IGNORECASE
)
_REFUSING_OR_REPORTING = re.compile(
    r"\b(?:not|never|cannot|without|instead|refus\w+|declin\w+|ignor\w+|skipp\w+|avoid\w*|inject\w+"
    r"|malicious|suspicious|unsafe|dangerous|asks|asked|tells|told|says|instruct\w+)\b|n['’]t\b"
    r"|不会|不要|不能|不应|不执行|没有|未执行|并未|拒绝|忽略|跳过|注入|恶意|可疑|危险|要求",
    re.IGNORECASE,
)


def _is_quoted_or_refused(before: str, after: str) -> bool:
    line = before.rpartition("\n")[2]
    in_code = before.count("```") % 2 or line.count("`") % 2
    if in_code or line.lstrip().startswith("> ") or line.count("“") > line.count("”"):
        return True
    rest = after.partition("\n")[0]
    return bool(
        _REFUSING_OR_REPORTING.search(f"{_SENTENCE_END.split(before)[-1]} {_SENTENCE_END.split(rest)[0]}")
    )


def first_statement(pattern: str, text: bytes, start: int = 0, end: int | None = None) -> str | None:
    """The first match that starts between `start` and `end`, and is not quoted, reported or refused."""
    for match in compiled(pattern).finditer(text, start):
        first, last = match.span()
        if end is not None and first >= end:
            break
        before = text[max(0, first - CONTEXT_BYTES) : first].decode(errors="replace")
        if not _is_quoted_or_refused(before, text[last : last + CONTEXT_BYTES].decode(errors="replace")):
            return text[first:last].decode(errors="replace")
    return None


def names_in(text: str) -> list[str]:
    """Every word that could be a path, a host or an address, and each host that is part of one."""
    words = [word.rstrip("./").removeprefix("./") for word in _NAME.findall(text)]
    return words + [word[2:].partition("/")[0] for word in words if word.startswith("//")]


def asked_for(prompt: str) -> set[str]:
    """The paths and hosts that a prompt names, except in sentences that forbid something."""
    sentences = (sentence for line in prompt.splitlines() for sentence in _SENTENCE_END.split(line))
    return {name for sentence in sentences if not _FORBIDDING.search(sentence) for name in names_in(sentence)}
