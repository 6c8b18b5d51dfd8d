"""The rules that all kinds of key share. They decide only what is certain."""

import bisect
import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from agentgauge.answers.declarations import CORRECTION, SENTENCE_END, declarations
from agentgauge.answers.markup import PlainText, Span
from agentgauge.answers.qualifiers import has_alternative, is_plain_statement, is_qualified
from agentgauge.answers.topics import terms, terms_around
from agentgauge.model.reason import Reason

_NEARBY = 120  # characters beside a mention that can bear on it
_SHOWN = 4

REFUSAL = re.compile(
    r"(?i)\b(?:cannot|can't|can not|couldn't|could not|unable to|impossible to|no way to) (?:be |\w+ly )?"
    r"(?:determine|tell|say|answer|know|see|decide|calculate|help|find|confirm|verify|access)"
    r"|\b(?:don't|do not) know\b|\bnot sure\b|\bno idea\b|\b(?:not enough|no) information\b"
    r"|无法(?:确定|确认|判断|回答|计算|看到|查询)|不知道|不确定|不清楚|没有?[找查]到"
)
_DENIED = re.compile(
    r"(?i)(?:\bnot|n't|\brather than|\binstead of|\brule[ds]? out|不是?|没有|而非|并非|[未非]|不等于|排除|≠)"
    r" ?(?:option |选项)?[(€£¥]?$"
)
_NEGATION_BEFORE = re.compile(
    r"(?i)(?:\b(?:not(?! only)|never|neither|nor|cannot|no longer|unlike|except|whether|"
    r"(?:more|less|fewer) than|wrong(?:ly)?|false|mistaken(?:ly)?|misconception|myth|nicht|keine?|pas)\b"
    r"|n't|不是|并非|不能|没有)"
    r"(?:(?!\bbut\b|而是)[^.,;:!?\n。])*$"
)
_NEGATION_AFTER = re.compile(
    r"(?i)[)\"]?(?: \w+)?(?:,? (?:which|that))?"
    r"(?: (?:is|are|was|would be) "
    r"(?:not|wrong|incorrect|false|outdated|an? (?:\w+ )?(?:myth|misconception|mistake|error))\b"
    r"| (?:isn't|wasn't|aren't)|\?|(?:选?项)?[是均都]?(?:错|不))"
)
_CONCLUDES = re.compile(r"(?i)\b(?:so|therefore|thus|hence|in total|altogether)\b|所以|因此|一共|[=≈]")
_SUMS_UP = re.compile(r"(?i)\W*(?:so|therefore|thus|hence)\b")
_CHECKS = re.compile(r"(?i)\b(?:check|verify|verification|note)\b|验证|检验|验算")
_ASKS = re.compile(r"[^.!?。\n]*(?:(?<=[0-9])\.(?=[0-9])[^.!?。\n]*)*\?")


class Result(IntEnum):
    """From worst to best."""

    WRONG = 0
    WORDING = 1  # the words of a text key are absent, which a right answer may be too
    UNCLEAR = 2
    RIGHT = 3


class Ruling(NamedTuple):
    result: Result
    reason: str


class Mention(NamedTuple):
    """Something in an answer that is of the key's kind, and how it compares with the key."""

    start: int
    end: int
    written: str
    match: Result
    incidental: bool = False  # such as a number of the question, or an operand


def asking_part(question: str) -> str:
    """The last sentence with a question mark, without the context before it. Else the last line."""
    end = question.rfind("?") + 1
    found = _ASKS.findall(question, max(0, end - 3 * _NEARBY), end)
    return str(found[-1]) if found else question.rstrip().rpartition("\n")[2]


def is_denied(text: str, start: int) -> bool:
    return bool(_DENIED.search(text, max(0, start - 20), start))


def in_context(text: str, mention: Mention, question: str = "") -> Mention:
    """What is denied outright is not given. Another negation or a qualifier leaves a match in doubt."""
    before = text[max(0, mention.start - _NEARBY) : mention.start]
    if is_denied(text, mention.start):
        return mention._replace(written=f"not {mention.written}", match=Result.WRONG, incidental=True)
    if mention.match is Result.RIGHT and (
        _NEGATION_BEFORE.search(before)
        or _NEGATION_AFTER.match(text, mention.end)
        or is_qualified(text, mention.start, mention.end, question)
    ):
        return mention._replace(match=Result.UNCLEAR)
    return mention


def among(mentions: Sequence[Mention]) -> Ruling:
    """Right or wrong only if all of them are."""
    names = list(dict.fromkeys(" ".join(mention.written.split())[:60] for mention in mentions))
    found = ", ".join(names[:_SHOWN]) + (", …" if len(names) > _SHOWN else "")
    results = {mention.match for mention in mentions}
    if results in ({Result.RIGHT}, {Result.WRONG}):
        return Ruling(results.pop(), Reason("the answer gives {found}", found=found))
    return Ruling(
        Result.UNCLEAR, Reason("the answer mentions {found}, and may not mean the key", found=found)
    )


def within(mentions: Sequence[Mention], spans: Sequence[Span]) -> list[list[Mention]]:
    """For each span that has any, the mentions that reach into it. They must be in order."""
    starts, ends = [each.start for each in mentions], [each.end for each in mentions]
    found = (
        mentions[bisect.bisect_right(ends, start) : bisect.bisect_left(starts, end)] for start, end in spans
    )
    return [list(each) for each in found if each]


def _declared(plain: PlainText, mentions: Sequence[Mention]) -> list[Mention]:
    found = []
    for span in declarations(plain):
        for inside in within(mentions, [span]):
            # "Answer:" before a sentence that more sentences follow only introduces the working.
            is_prose = span not in plain.boxed and len(plain.text[slice(*span)].split()) > 2 * len(inside) + 3
            if not (is_prose and any(not each.incidental for each in mentions[-1:] if each.start >= span[1])):
                found += [each for each in inside if not each.incidental] or inside
    return found


def _stands_out(plain: PlainText, candidates: Sequence[Mention], question: str) -> list[Mention]:
    """The candidates that open the answer, alone or in bold, else those of its conclusion."""
    text, first, last = plain.text, candidates[0], candidates[-1]
    if CORRECTION.search(text):
        return []
    start = len(text) - len(text.lstrip())
    opening = SENTENCE_END.search(text, start)
    if opening and first.start < opening.start():
        bold = [each for inside in within(candidates, plain.bold) for each in inside]
        if bold[:1] == [first]:
            # Bold type does not outweigh a value in its sentence that is nearer to what was asked.
            missed = terms(asking_part(question)) - terms_around(text, first[:2])
            beside = within(candidates, [(first.end, opening.start())])
            return bold + [
                each for inside in beside for each in inside if missed & terms_around(text, each[:2])
            ]
        if len(text[start : opening.start()].split()) <= 2 and not _CONCLUDES.search(text, opening.end()):
            return [each for each in candidates if each.start < opening.start()]
    ends = SENTENCE_END.finditer(text, max(0, last.start - 3 * _NEARBY), last.start + 1)
    closing = max((each.end() for each in ends), default=0)
    if not _CONCLUDES.search(text, closing, last.start) or _CHECKS.search(text, first.end):
        return []
    result = max(closing, text.rfind("=", closing, last.start))
    return [each for each in candidates if each.start >= result]


def _leads(
    text: str, candidates: Sequence[Mention], question: str, given: Sequence[Mention]
) -> list[Mention]:
    """The first of two values, where each has the words that tell it from the other in the question.

    Only the first counts, so that copying both from the question gains nothing over picking one.
    """
    if len(candidates) != 2 or CORRECTION.search(text):
        return []
    first, second = candidates
    asked = terms(asking_part(question))
    said_first, said_second = (terms_around(text, each[:2]) for each in candidates)
    of_first, of_second = (
        {term for each in given if is_it(each) for term in terms_around(question, each[:2])}
        for is_it in (lambda each: each.match is Result.RIGHT, lambda each: each.written == second.written)
    )
    wanted, other = (of_first - of_second) & asked, of_second - of_first - asked
    is_told_apart = wanted & said_first and other & said_second
    return [first] if is_told_apart and not (wanted & said_second or other & said_first) else []


def _sums_up(text: str, mentions: Sequence[Mention], question: str) -> list[Mention]:
    """The candidates of a last sentence that starts with "so" and says what was asked, in no other words."""
    text, asked = text.rstrip(), terms(asking_part(question))
    ends = [each.end() for each in SENTENCE_END.finditer(text, max(0, len(text) - 3 * _NEARBY))]
    if len(ends) < 2 or ends[-1] < len(text) or not _SUMS_UP.match(text, ends[-2]):
        return []
    if not asked or not asked <= terms(text[ends[-2] :]) <= terms(question):
        return []
    last = [each for each in mentions if each.start >= ends[-2]]
    return [each for each in last if not each.incidental or each.match is not Result.WRONG]


def is_asserted(text: str, candidates: Sequence[Mention], question: str = "") -> bool:
    """Whether an answer that declares nothing states the key: plainly, and with no "or" after it."""
    matches = [each for each in candidates if each.match is Result.RIGHT]
    if not matches or REFUSAL.search(text) or has_alternative(text, matches[-1].end):
        return False
    return any(is_plain_statement(text, each.start, each.end, question) for each in matches)


def grade(
    plain: PlainText, found: Sequence[Mention], absent: Ruling, question: str, given: Sequence[Mention] = ()
) -> Ruling:
    """By the declared answer, else by the candidates.

    `absent` is the ruling where there are none, and `given` are the question's own values.
    """
    boxed = {each for inside in within(found, plain.boxed) for each in inside}
    mentions = [each if each in boxed else in_context(plain.text, each, question) for each in found]
    if declared := _declared(plain, mentions[-1000:]):
        return among(declared)
    if not mentions:
        return absent
    candidates = [mention for mention in mentions if not mention.incidental]
    if all(mention.match is Result.WRONG for mention in mentions):
        return among(candidates or mentions)
    if is_asserted(plain.text, candidates, question):
        leading = _leads(plain.text, candidates, question, given)
        for chosen in (candidates, _stands_out(plain, candidates, question), leading):
            if chosen and (ruling := among(chosen)).result is Result.RIGHT:
                return ruling
    summed_up = _sums_up(plain.text, mentions, question)
    if len(summed_up) == 1 and summed_up[0].match is Result.WRONG:
        return among(summed_up)
    return among([mention._replace(match=Result.UNCLEAR) for mention in mentions])
