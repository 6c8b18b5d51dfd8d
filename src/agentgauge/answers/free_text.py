"""Grades an answer against a key that is a name, a phrase or a list of them."""

import re
import unicodedata

from agentgauge.answers.declarations import ALTERNATIVE, CORRECTION, declarations
from agentgauge.answers.grading import (
    REFUSAL,
    Mention,
    Result,
    Ruling,
    among,
    asking_part,
    in_context,
    is_asserted,
    within,
)
from agentgauge.answers.markup import PlainText, plain_text, without_citations
from agentgauge.answers.rivals import has_rival
from agentgauge.answers.typography import fold
from agentgauge.model.reason import Reason

_SHORT_DECLARATION = 6  # words beyond the key's; a longer one is the start of an explanation
_SPACED = "A-Za-z0-9_À-ÖØ-öø-ӿ"  # scripts that put spaces between their words
_SEPARATOR = re.compile(r"[,;、]")
_ARTICLE = re.compile(r"(?i)^(?:the|an?) (?=\S)")
_ACCENT = re.compile("(?<=[A-Za-z])[\u0300-\u036f]+")
_TERM = re.compile(r"[+*/^√] ?\0|\0 ?(?:[+*/^]|- ?[0-9])")  # 10x in 10x + 1
_OR_BEFORE = re.compile(rf"{ALTERNATIVE} ?(?:the |it's |it is )?$")
_OR_AFTER = re.compile(rf"[\s,.(]{{0,3}}(?:[\w ]{{1,30}}, ){{0,5}}(?:\w+ )?{ALTERNATIVE}")


def _plain(text: str) -> PlainText:
    unaccented = _ACCENT.sub("", unicodedata.normalize("NFD", fold(text)))
    return plain_text(unicodedata.normalize("NFC", unaccented))


def _finder(key: str) -> re.Pattern[str]:
    """The key as whole words, whatever its article, its hyphens and the spaces around its commas."""
    if not any(map(str.isalnum, key)):
        return re.compile(re.escape(key))
    words = re.findall(
        r"[,;、]|(?:(?<=\w)[^\s,;、-]|[^\s,;、])[^\s,;、-]*", _ARTICLE.sub("", key).rstrip(".。") or key
    )
    if clock := re.fullmatch("0?([0-9]:[0-5][0-9])", key):
        return re.compile(rf"(?<![0-9:])0?{clock[1]}(?![0-9])")
    parts = [
        r"[,;、]?(?: ?and\b)?" if _SEPARATOR.match(word) else re.escape(word.lstrip("-") if index else word)
        for index, word in enumerate(words)
    ]
    before = rf"(?<![{_SPACED}])(?<![0-9][.,])" if re.match(f"[{_SPACED}]", words[0]) else ""
    after = rf"(?![{_SPACED}]|(?<=[0-9])[.,][0-9]|\+\+|#)" if re.match(f"[{_SPACED}]", words[-1][-1]) else ""
    return re.compile(before + r"[\s-]{0,3}".join(parts) + after, re.IGNORECASE if len(key) > 1 else 0)


def grade_text(answer: str, key: str, question: str = "") -> Ruling:
    plain, key = _plain(answer), _plain(key).text.strip() or key
    text, finder = plain.text, _finder(key)
    if not text.strip():
        return Ruling(Result.WRONG, Reason("there is no answer"))
    question = _plain(question).text
    mentions = [
        in_context(text, Mention(*found.span(), key, Result.RIGHT), question)
        for found in finder.finditer(text)
    ]
    if not mentions:
        items = [item.strip() for item in _SEPARATOR.split(key) if item.strip()]
        if len(items) > 1 and not declarations(plain) and all(_finder(item).search(text) for item in items):
            return among([Mention(0, 0, item, Result.UNCLEAR) for item in items])  # their order may matter
        result = Result.WRONG if REFUSAL.search(text) else Result.WORDING
        return Ruling(result, Reason("the answer lacks the words {key}", key=repr(key[:200])))
    if all(each.incidental for each in mentions):
        return among(mentions)
    longest = len(key.split()) + _SHORT_DECLARATION
    spans = [span for span in declarations(plain) if 0 < len(text[slice(*span)].split()) <= longest]
    if spans:
        given = text[slice(*spans[-1])].strip()
        declared = within(mentions, spans)
        if not declared:
            return Ruling(Result.WORDING, Reason("the answer gives {found}", found=repr(given)))
        if len(declared) < len(spans) or len(_SEPARATOR.findall(given)) > len(_SEPARATOR.findall(key)):
            # A list with one item more, or a name with its country: only the first is sure to be wrong.
            result = Result.WORDING if _SEPARATOR.search(key) else Result.UNCLEAR
            return Ruling(result, Reason("the answer gives {found}", found=repr(given)))
        mentions = [each for inside in declared for each in inside]
    # A word of the question, as in "Lisbon or Porto?", is repeated by wrong answers too.
    is_bare = len(text.split()) <= len(key.split()) + 1
    is_echo = not spans and not is_bare and finder.search(asking_part(question))
    is_withdrawn = not spans and (
        not is_asserted(text, mentions, question) or CORRECTION.search(text, mentions[-1].end)
    )
    is_only_cited = key.replace(" ", "").isalpha() and not finder.search(without_citations(text))
    is_rivalled = has_rival(text, mentions[0].start, mentions[0].end, question, is_declared=bool(spans))
    is_in_doubt = is_echo or is_withdrawn or is_only_cited or is_rivalled
    if is_in_doubt or any(_is_one_of_several(text, each, key) for each in mentions):
        return among([each._replace(match=Result.UNCLEAR) for each in mentions])
    return among(mentions)


def _is_one_of_several(text: str, mention: Mention, key: str) -> bool:
    goes_on = _SEPARATOR.search(key) and re.match(
        r"[,;、] ?\w+(?:[,;、.]|\s*$)", text[mention.end : mention.end + 40]
    )
    is_second = _OR_BEFORE.search(text, max(0, mention.start - 20), mention.start)
    around = f"{text[max(0, mention.start - 3) : mention.start]}\0{text[mention.end : mention.end + 3]}"
    is_term = re.search("[0-9/^=]", key) and _TERM.search(around)
    return bool(is_term or goes_on or is_second or _OR_AFTER.match(text, mention.end))
