"""Finds what an answer offers in place of a text key that it also mentions."""

import re

_NEARBY = 400
_SHORT = 120

_NAME = r"[A-Z][a-z]+(?: [A-Z][a-z]+){0,3}"
_NO_NAME = (
    "it|this|that|there|here|he|she|they|what|which|the|yes|no|sure|certainly|absolutely|well|okay|ok|hello|"
    "hi|thanks|so|however|actually|today|currently|now|great|good|answer|[a-z]{4,}ly"
)
# A name in the place of an answer: it opens the reply, or follows "is", and its clause ends with it.
_OFFERED = re.compile(
    rf"^\W*(?!(?i:{_NO_NAME})\b)({_NAME})(?=\.\s|\n|, (?:who|which|although|though|but)\b| \(| is the\b)"
    rf"|(?:\bis|\bwas|'s) ({_NAME})(?=[,;\n]|\.\s| \()"
)
# Chinese has no capitals: there, an earlier clause completes the question's own "X是".
_COMPLETED = re.compile(r"([一-鿿]{2}[是为在])[^,;:。\n]{1,12}[,;。\n]")
_OTHER_PLACE = re.compile(r"\b(?:(?:North|South|East|West)(?:ern)?|New|Equatorial) $")
_LIST_ITEM = re.compile(r"(?m)^ ?(?:[-*•]|[0-9]+[.)]) ([^\n:]{1,30})$")
# The key is \0. One comma joins a place to its country, so it takes two to make a series.
_ITEM = r"[^\W\d和]+(?: [A-Z][a-z]+){0,2}"
_SERIES = re.compile(
    rf"(?:^|(?<=[.:\n] )|(?<=\n)|(?<= is )|(?<= are )|(?<=[是:]))"
    rf"(?:(?:{_ITEM}|\0)(?:,? and |, ?| ?[/、和] ?)){{1,9}}(?:{_ITEM}|\0)(?=[.。\n]|$)"
)
_CLOCK = re.compile(r"(?<![0-9:])0?([0-9]{1,2}:[0-5][0-9])")
_AFTERNOON = re.compile(r"(?i) ?p\.?m\b")


def _is_in_a_series(text: str, question: str) -> bool:
    """Whether the key is one of the bare names that make up an answer: "Sydney and Canberra"."""
    series = next((found[0] for found in _SERIES.finditer(text) if "\0" in found[0]), "")
    items = re.findall(_ITEM, re.sub(r"\band\b|和", ",", series))
    others = [each for each in items if each.lower() not in question.lower()]
    others = [each for each in others if not re.fullmatch(_NO_NAME, each.lower())]
    return len(others) > (0 if re.search(r" and |[/、和]", series) else 1)


def has_rival(text: str, start: int, end: int, question: str, *, is_declared: bool) -> bool:
    """Whether something of the same kind competes with the key's first mention, which stands there."""
    key, before = text[start:end], text[max(0, start - _NEARBY) : start]
    if key[0].isupper() and (longer := _OTHER_PLACE.search(before)) and longer[0] not in question:
        return True
    if clock := _CLOCK.fullmatch(key):
        others = {*_CLOCK.findall(text)} - {clock[1], *_CLOCK.findall(question)}
        return bool(_AFTERNOON.match(text, end) or (others and not is_declared))
    if _is_in_a_series(f"{before[-_SHORT:]}\0{text[end : end + _SHORT]}", question):
        return True
    if is_declared:
        return False
    items = [item.strip(" .") for item in _LIST_ITEM.findall(text)]
    if key in items and len(set(items)) > 1:
        return True
    if not key.isascii() and any(found[1] in question for found in _COMPLETED.finditer(before)):
        return True
    # "Plants absorb oxygen and release ...", to "What do plants absorb?"
    ending = " ".join(re.findall(r"\w+", question[-_NEARBY:])[-2:])
    if ending and re.search(
        rf"(?i)\b{re.escape(ending)}(?: \w+){{1,4}},? (?:and|while|whereas)\b[^.]*$", before
    ):
        return True
    names = (found[1] or found[2] for found in _OFFERED.finditer(before))
    return key[0].isupper() and any(name.split()[-1].lower() not in question.lower() for name in names)
