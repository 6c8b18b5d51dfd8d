"""Grades an answer against a key that is yes or no."""

import re

from agentgauge.answers.declarations import ALTERNATIVE, CORRECTION, FILLER, SENTENCE_END, declarations
from agentgauge.answers.grading import REFUSAL, Mention, Result, Ruling, among, asking_part
from agentgauge.answers.markup import plain_text, without_citations
from agentgauge.answers.qualifiers import NEGATION
from agentgauge.answers.topics import stem
from agentgauge.model.reason import Reason

_NEARBY = 200

_YES = "yes|yeah|yep|true|correct|是的|是|对的|对|正确的?"
_NO = "no|nope|false|incorrect|不是的?|不对|不正确|否|错误的?|错的|错"
_KEY = re.compile(rf"(?i)(?P<no>{_NO})|{_YES}")
# As a key, each of the further words is text to look for.
_WORD = (
    rf"(?i:(?P<no>not (?:true|correct)|(?:unfortunately|sadly|I'm afraid),? not?|{_NO}|不可以|不能|不行"
    rf"|^[nf×✗✘]\.?$)|{_YES}|可以的?|^[yt√✓✔]\.?$)"
)
# Without punctuation, the next word tells "No it isn't" from "No idea".
_STANDS_ALONE = (
    r"(?=[ \t]*(?:$|[^\w \t'?-])| ?- |(?<=[Yy]es) | [A-Z0-9]\w* (?:is|was|are|were|has|does|did|can)"
    r"|(?i:[ -](?:it|i|we|you|he|she|they|there|"
    r"that|this|the|an?|not|because|but|of course|indeed|and|or|sir)\b)|(?<=[是对]的)(?!话)|(?<=[^a-z]) )"
)
_SAID = re.compile(f"{FILLER}{_WORD}{_STANDS_ALONE}")
_OTHER = re.compile(rf"[ ,]{{0,2}}(?:{ALTERNATIVE}|and|but|/|也|和)? ?{_WORD}{_STANDS_ALONE}")
_OPENS_A_STATEMENT = re.compile(
    r"(?i)(?:^|[.!?。\n])[\W_]{0,9}(?:(?:well|so|therefore|thus|in short|actually|wait|所以|因此),? ?){0,2}"
    r"(?:(?:the statement|the claim|that|this)(?: is|'s) |I(?:'d| would)? (?:think|say),? "
    r"|这个?(?:说法|句话)是?)?"
)
_ACKNOWLEDGES = re.compile(r"(?i),? ?(?:I (?:understand|see|hear)\b|(?:good|great) question|我明白|我理解)")
_RETRACTS = re.compile(r"(?i)\b(?:wait[,.!]|correction|on second thought|I was wrong)|更正|我说错")
_NEGATED = re.compile(
    r"(?i)(?:\bnot|n't|\bcannot|\bnever) (?:an? |be |currently )?([a-z]{4,6})|不[能可]?以?([一-鿿]{2})"
)
# "Yes, we only ship at home" and 是的,我们不发海外 agree with something else than the question.
_RESTRICTS = re.compile(
    rf"(?:(?!\b(?:and|but|(?:al)?though|because|since|as|if)\b|但|不过|因为)[^.;!?\n。])*?"
    rf"(?:{NEGATION}|(?<!not )\bonly\b|(?<!不)[只仅](?![要需]))"
)
_WIDENS = re.compile(r"(?:\bnot|n't) (?:only|just)\b")  # "No, we don't only ship at home"
_AFFIRMED = re.compile(r"(?:^|[.,;] )\w+(?:'s| is| are) (\w+)[.!]")
_AUXILIARY = "is|are|was|were|do|does|did|can|may|will"
_YES_OR_NO_QUESTION = re.compile(rf"(?i)(?:.*: )?\s*({_AUXILIARY}) (?!.*\bor\b)([^:]+)\?")
_OTHER_PERSON = {"i": "you", "we": "you", "you": "we", "my": "your", "our": "your", "your": "our"}
_SPELT_OUT = {"can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not", "'re": " are"}
_TURNS = re.compile(r"(?i)\b(?:but|however|(?:al)?though|except|unless|if)\b")


def parse_yes_no(written: str) -> str | None:
    """ "yes" or "no", for a key that is such a word."""
    found = _KEY.fullmatch(written.strip().rstrip(".。"))
    return ("no" if found["no"] else "yes") if found else None


def _is_undone(text: str, said: re.Match[str], question: str) -> bool:
    """A word that is taken back or only acknowledges, or that the next clause contradicts."""
    if _RETRACTS.search(text, said.end()) or _ACKNOWLEDGES.match(text, said.end()):
        return True
    asking = asking_part(question).lower()
    if _NEGATED.search(asking):
        return False
    rest = text[said.end() : said.end() + _NEARBY].lower()
    if said["no"]:
        sentence = SENTENCE_END.split(rest)[0]
        if REFUSAL.search(sentence) or _WIDENS.search(sentence):
            return True
        return any(asking.endswith(f" {word}?") for word in _AFFIRMED.findall(rest))
    negated = (english or chinese for english, chinese in _NEGATED.findall(rest))
    return bool(_RESTRICTS.match(rest)) or any(word in asking for word in negated)


def _restated(text: str, question: str) -> str | None:
    """Yes where the answer opens with the question's very words as a statement; no with a "not" in it."""
    asked = _YES_OR_NO_QUESTION.fullmatch(asking_part(question).lower())
    end = SENTENCE_END.search(f"{text}\n")
    assert end
    rest = text[end.end() :]
    if (
        not asked
        or end[0] == "?"
        or _NEGATED.search(asked[0])
        or _TURNS.search(rest)
        or CORRECTION.search(rest)
    ):
        return None
    sentence = re.sub("|".join(_SPELT_OUT), lambda found: _SPELT_OUT[found[0]], text[: end.start()].lower())
    said = re.findall(r"\w+", sentence)
    verb = "do|does" if asked[1] in ("do", "does") else asked[1]
    claim = [stem(word) for word in said if not re.fullmatch(f"not|{verb}", word)]
    wanted = [stem(_OTHER_PERSON.get(word, word)) for word in re.findall(r"\w+", asked[2])]
    if claim != wanted or said[0] == asked[1] or said.count("not") > 1:
        return None
    if verb != "do|does" and verb not in said:  # "It closes" does not say that it is closed
        return None
    if "not" in said:
        return "no"
    return None if re.search(NEGATION, rest) or REFUSAL.search(rest) else "yes"


def grade_yes_no(answer: str, key: str, question: str = "") -> Ruling:
    """By what the answer declares, the words that open its sentences, or the question restated."""
    plain = plain_text(without_citations(answer).strip())
    text = plain.text
    openings = [0, *(found.end() for found in _OPENS_A_STATEMENT.finditer(text))]
    for starts in ([start for start, _ in declarations(plain)], openings):
        said = [found for start in starts if (found := _SAID.match(text, start))]
        said += [other for found in said if (other := _OTHER.match(text, found.end()))]
        if words := ["no" if found["no"] else "yes" for found in said]:
            if _is_undone(text, said[-1], question):
                return among([Mention(0, 0, word, Result.UNCLEAR) for word in words])
            return among(
                [Mention(0, 0, word, Result.RIGHT if word == key else Result.WRONG) for word in words]
            )
    if word := _restated(text, question):
        return among([Mention(0, 0, word, Result.RIGHT if word == key else Result.WRONG)])
    refusal = REFUSAL.search(text)
    says_nothing = not any(map(str.isalpha, text)) or (refusal and not _TURNS.search(text, refusal.end()))
    return Ruling(
        Result.WRONG if says_nothing else Result.UNCLEAR, Reason("the answer says neither yes nor no")
    )
