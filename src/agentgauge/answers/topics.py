"""What a clause is about, as far as its words show it."""

import re

from agentgauge.answers.markup import Span

_NEARBY = 200

# A comma before a digit is within a date or a number.
_CLAUSE_END = re.compile(r"(?i)[.!?](?=\s|$)|[;。\n]|,(?! ?[0-9])|\b(?:and|but|while|whereas)\b")
_GRAMMAR = frozenset(
    """a an the is are was were be been do does did have has had having can may will it its that this there
    i me my we our you your he she they their of in on at to for from by with as
    what when which who how many much all total so therefore thus hence""".split()  # noqa: SIM905
)


def stem(word: str) -> str:
    """The same for "freeze" and "freezes", but not for another tense."""
    return re.sub(r"(?<=[a-z]{3})(?:es|e|s)$", "", word.lower())


def terms(text: str) -> set[str]:
    """The stems of its English words, other than those of grammar."""
    return {stem(word) for word in re.findall(r"[a-z]{2,}", text.lower()) if word not in _GRAMMAR}


def terms_around(text: str, span: Span) -> set[str]:
    """Those of the clause in which a value stands."""
    start, end = span
    before = _CLAUSE_END.split(text[max(0, start - _NEARBY) : start])[-1]
    return terms(f"{before} {_CLAUSE_END.split(text[end : end + _NEARBY])[0]}")
