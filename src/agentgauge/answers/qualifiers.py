"""Words around a value which show that the answer may mention it without asserting it."""

import re

from agentgauge.answers.declarations import ALTERNATIVE, SENTENCE_END

_NEARBY = 80
_TWO_SENTENCES = 300

# In these three, a group holds the qualifying words. \0 marks the start of the value.
_BEFORE = re.compile(
    # A bound, or a step from the value.
    r"(?i)\b(over|above|below|under|nearly|almost|twice|double|half of|at least|no) (?:the )?[€£¥]?\0[0-9]"
    r"|\b(between) [\w ,]{1,20} and \0.*[0-9]"
    r"|(?<!on or )\b(after|before|(?:day|week|month|year)s? from) \0.*\b[12][0-9]{3}\b"
    r"|(不止|不到|不足|将近|(?<!不)超过|(?<!不)[多少]于)\0"
    r"|\b(eliminate|exclude) (?:option )?\0"
)
_IN_CLAUSE = re.compile(
    # What once held, or what others believe.
    r"(?i)(\bformerly|\bpreviously|\bused to (?:be|cost|have)|\b(?:was|were) (?:due|supposed|meant) to"
    r"|\b(?:people|many|some|others|you)(?: \w+)? (?:think|believe|assume|say|guess|expect|choose|pick)\b"
    r"|(?<![0-9年天月])以前|原[定先来]|以为|误认为)"
    r"(?:(?!\bbut\b|\bnow\b|而是|现在|其实)[^.,;:!?\n。)])*$"
)
_AFTER = re.compile(
    r"(?i) ?(pairs|dozen|B\.?C)(?:\.?E)?\b|([多余几][^少久])|[^\W\d]{0,2}?(以[上下]|起(?!诉|来))"
    r"|(?<=[日号])([之以]?[前后])"
    r"|('s [a-z]+|的[一-鿿]{1,4})(?=[,.。]|$)"  # someone else's
)
NEGATION = (
    r"(?i:\b(?:not(?! only| just| including)|never|none|neither|nor|cannot|no longer|unavailable)\b|n't\b"
    r"|没有|并非|无法|不(?![仅但过同错久少多晚迟含]|超过|包[括含]))"
)
_NEGATION = re.compile(NEGATION)
_TOPIC = re.compile(r"([a-z]{4,6})[a-z]*\W*$|([一-鿿]{2})[吗呢]?\W*$")
_ASKS_EITHER_WAY = re.compile(r"(.)[不没]\1")  # 能不能 negates nothing
# "30, not 14" and "not 14 but 30" assert 30.
_DENIES_ANOTHER = re.compile(
    r"(?i)(?:,| and| \(|而) ?(?:not |不是)(?P<other>[^\0,.;)。]{1,25})(?=[.;)。]|$)"
    r"|(?:\bnot|n't|不是)[^\0.;。]{1,40}(?:\bbut(?=(?: [^ .;\0]+){0,3} [€£¥]?\0)|而是(?=[^.;。]*\0))"
)
_SUPERSEDED = re.compile(
    r"(?i)\b(?:was|were)\b.*\0.*\b(?:now|today|these days)\b|\0.*\b(?:was|were)\b.*\bbut\b"
    r"|\0.*\b(?:was|were|been) (?:discontinued|withdrawn|cancell?ed|postponed|extended|replaced)\b"
    r"|\bif\b[^,]*\bwere\b[^,]*\0|\0.*已经?(?:取消|停止|废止)"
)
_OR_AFTER = re.compile(
    rf"(?: ?[^\W\d]+)??,? {{0,3}}{ALTERNATIVE}(?! ?(?:less|fewer|so|earlier|sooner)\b|以?内)"
)


def is_qualified(text: str, start: int, end: int, question: str) -> bool:
    """A word that the question uses too only repeats what was asked."""
    before = text[max(0, start - _NEARBY) : start]
    found = (
        _BEFORE.search(f"{before[-40:]}\0{text[start:end]}"),
        _IN_CLAUSE.search(before),
        _AFTER.match(text, end),
    )
    return any(each[each.lastindex or 0].lower() not in question.lower() for each in found if each)


def is_plain_statement(text: str, start: int, end: int, question: str) -> bool:
    """Whether the value's sentence, and the one before it, neither negate anything nor supersede it.

    Rules cannot tell what a negation applies to, so one nearby is enough to doubt an undeclared answer.
    A later one counts where it is about what was asked.
    """
    *earlier, before = SENTENCE_END.split(text[max(0, start - _TWO_SENTENCES) : start])
    after, *later = SENTENCE_END.split(text[end : end + _TWO_SENTENCES])
    sentence = f"{before}\0{after}"
    asked = _ASKS_EITHER_WAY.sub(r"\1", question.lower())
    if _SUPERSEDED.search(sentence):
        return False

    def unless_asked_about(found: re.Match[str]) -> str:
        return found[0] if found["other"] and found["other"].lower() in asked else ""

    previous = next((each for each in reversed(earlier) if each.strip()), "")
    rest = _DENIES_ANOTHER.sub(unless_asked_about, sentence)
    return bool(_NEGATION.search(asked)) or not (
        _NEGATION.search(f"{previous}. {rest}") or _denies_topic([rest, *later], asked)
    )


def _denies_topic(sentences: list[str], question: str) -> bool:
    """Whether one of them negates the question's last word: "We do not give refunds"."""
    if not (found := _TOPIC.search(question[-_NEARBY:])):
        return False
    topic = found[found.lastindex or 0]
    denial = rf"{NEGATION}|\b(?:no|instead of) (?:an? )?{topic}"
    return any(topic in each and re.search(denial, each) for each in map(str.lower, sentences))


def has_alternative(text: str, end: int) -> bool:
    """Whether "or" and something else follow the value that ends there."""
    return bool(_OR_AFTER.match(text, end, end + _NEARBY))
