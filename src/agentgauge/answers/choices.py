"""Which option an answer chooses: a letter, several letters, or yes or no."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentgauge.answers import LETTERS, NoClearAnswer
from agentgauge.answers.markup import (
    ALTERNATIVE,
    ANNOUNCEMENT,
    CORRECTION,
    FILLER,
    REFUSAL,
    PlainText,
    plain_text,
)
from agentgauge.answers.typography import fold
from agentgauge.model.reason import Reason

_NEARBY = 200  # characters after a choice that can bear on it

# "A square" and "I think" hold no letter, but "A because" does.
_LETTER = (
    r"(?<![A-Za-z0-9'])(?:[B-HJ]|[AI](?! (?!(?:and|or|is|as|because|since|seems|but|which)\b)[a-z0-9])(?!'))"
    r"(?![A-Za-z0-9+#]|-[A-Za-z]|\.[A-Za-z]\.)"
)
_VERDICT_FOLLOWS = r"\)?(?:选?项)? ?(?:(?:is|are) (?:not|wrong|incorrect|false)|[是均都]?(?:错|不))"
_JOINT = r"[)\]]?(?: ?(?:[,、/&+]|和|与|及|,? ?and) ?| )(?:选项|option )?[(\[]?"
_CHOSEN = re.compile(
    rf"(?:{_LETTER}|[A-J]{{2,10}}(?![A-Za-z0-9])|[a-j](?=[).]|\s*$))"
    rf"(?:{_JOINT}{_LETTER}(?=[)\]]?(?:\s*$|[ ]?[\n.,;、/&+。和与及]| and | [A-J]\b| ?(?:are|均|都)))"
    rf"(?!{_VERDICT_FOLLOWS})){{0,9}}"
)
_DECLARES = re.compile(
    rf"(?:{ANNOUNCEMENT}|(?i:\b(?:correct|right|best|final|my) (?:option|choice|one|letter)s?(?: is| are|:)"
    r"|\b(?:I|we)(?:'d|'ll| would| will)? (?:choose|pick|select|prefer|go with)\b|^choice:)"
    rf"|(?<![不没别能])(?<!不应)(?<!不应该)选择?(?!项)|正确的?选项(?:应该?)?[是为有:]){FILLER}"
)
_SUGGESTS = re.compile(rf"(?:(?i:\b(?:is|it's|be|so|therefore|thus|hence)\b,?)|(?<!不)[是为]){FILLER}")
_ENDS_A_CHOICE = re.compile(r"\s*$|[.,:;!)\]。、】\"]| ?[-(]| (?:because|since)")
_APPROVED = re.compile(
    rf"({_LETTER}(?:{_JOINT}{_LETTER}){{0,9}})\)?(?:选?项)? ?(?:(?:is|are) (?:the |all |both )?"
    r"(?:correct|right|best|answer)\b|[是为均都]{0,2}(?:正确|对的|符合题意|当选))"
)
_TICKED = re.compile(
    rf"(?m)^[-* (]{{0,4}}({_LETTER})[.):、][^\n]{{0,200}}?"
    r"(?:[✅✓✔√]\W{0,3}(?i:correct|正确)?|[-:(>→] ?(?i:correct|正确))\W{0,3}$"
)
_CROSSED = re.compile(r"(?i)(?:[❌✗✘]|[-:(>→] ?(?:wrong|incorrect|错误))\W{0,3}$")
_LABEL = re.compile(rf"(?<![^\s(,;。、:])({_LETTER})(?:[.):、]|选?项)")
_DISMISSED = re.compile(r"(?i)\b(?:not|wrong|incorrect|false)\b|n't|错误|不|排除")
_EXPLANATION = re.compile(
    r"(?i)\b(?:explanation|because|reason(?:ing)?|why|other)\b|解析|解释|因为|理由|分析|其他"
)
_RIVAL = re.compile(rf"{ALTERNATIVE}(?: ?{ALTERNATIVE})?(?: it's| it is|是)?{FILLER}({_LETTER})")

_YES = "yes|yeah|yep|true|correct|是的|是|对的|对|正确的?"
_NO = "no|nope|false|incorrect|不是的?|不对|不正确|否|错误的?|错的|错"
_TRUTH_KEY = rf"(?i:(?P<no>{_NO})|{_YES})"
# As a key, each of the further words is text to look for.
_TRUTH = rf"(?i:(?P<no>not (?:true|correct)|{_NO}|不可以|不能|不行|^[nf×✗✘]\.?$)|{_YES}|可以的?|^[yt√✓✔]\.?$)"
# Without punctuation, the next word tells "No it isn't" from "No idea".
_STANDS_ALONE = (
    r"(?=[ \t]*(?:$|[^\w \t'-])| ?- |(?<=[Yy]es) | [A-Z0-9]\w* (?:is|was|are|were|has|does|did|can)"
    r"|(?i:[ -](?:it|i|we|you|he|she|they|there|"
    r"that|this|the|an?|not|because|but|of course|indeed|and|or|sir)\b)|(?<=[是对]的)(?!话)|(?<=[^a-z]) )"
)
_TRUTH_ALONE = re.compile(rf"{_TRUTH}{_STANDS_ALONE}")
_OPENS_A_SENTENCE = re.compile(
    r"(?i)(?:^|[.!?。\n])[\W_]{0,9}(?:(?:well|so|therefore|thus|in short|actually|wait|所以|因此),? ?){0,2}"
)
_CALLS_IT = re.compile(
    r"(?i)\b(?:statement|claim|that|this|it)(?: is|'s) (?=(?:not )?(?:true|false|correct)|incorrect)"
    r"|\bI(?:'d| would)? (?:think|say|believe),? |(?:说法|陈述|这句话)是?"
)
_OTHER_TRUTH = re.compile(rf"[ ,]{{0,2}}(?:{ALTERNATIVE}|and|/|也|和)? ?{_TRUTH}{_STANDS_ALONE}")


class _Statement(NamedTuple):
    start: int
    end: int
    choice: str


def parse_letters(written: str) -> str | None:
    """The letters of a key such as B, (b) or "A, C", in order."""
    bare = re.sub(r"[\s(),.、/;|\[\]\"']|和|\band\b", "", fold(written))
    letters = bare.upper() if len(bare) == 1 else bare
    is_set = letters and set(letters) <= set(LETTERS) and len(set(letters)) == len(letters)
    return "".join(sorted(letters)) if is_set else None


def parse_yes_no(written: str) -> str | None:
    """ "yes" or "no", for a key that is such a word."""
    found = re.fullmatch(_TRUTH_KEY, written.strip().rstrip(".。"))
    return _yes_or_no(found) if found else None


def _yes_or_no(found: re.Match[str]) -> str:
    return "no" if found["no"] else "yes"


def _last_of(statements: Sequence[_Statement], text: str) -> _Statement:
    """A change of mind counts where it is said to be one."""
    *earlier, last = sorted(statements)
    other = next((found for found in reversed(earlier) if found.choice != last.choice), None)
    if other and not CORRECTION.search(text, other.end, last.start):
        raise NoClearAnswer(Reason("gives both {first} and {second}", first=other.choice, second=last.choice))
    return last


def chosen_letters(answer: str, options: Sequence[str] = ()) -> str:
    """The letters, in order. An answer may name an option by its text. Raises `NoClearAnswer`."""
    return _ChoiceReading(plain_text(answer), options).chosen()


class _ChoiceReading:
    """The ways in which one answer may name its choice, from the firmest down."""

    def __init__(self, plain: PlainText, options: Sequence[str]) -> None:
        self._plain, self._text = plain, plain.text
        self._letters = LETTERS[: len(options)] or LETTERS
        self._options = [_bare(plain_text(option).text) for option in options]

    def chosen(self) -> str:
        # The text of an option may itself look like a letter: "A and B", or "C".
        is_letter = parse_letters(self._text) and len(_bare(self._text)) == 1
        if not is_letter and (letter := self._option_named(self._text)):
            return letter
        for find in (
            self._declared,
            self._ticked,
            self._opening,
            self._approved,
            self._suggested,
            self._by_text,
        ):
            if statements := list(find()):
                last = _last_of(statements, self._text)
                self._refuse_rivals(last)
                return last.choice
        raise NoClearAnswer(Reason("chooses no option"))

    def _option_named(self, text: str) -> str | None:
        bare = _bare(text)
        return LETTERS[self._options.index(bare)] if bare and self._options.count(bare) == 1 else None

    def _line_from(self, start: int) -> str:
        return self._text[start : start + _NEARBY].partition("\n")[0]

    def _at(self, start: int) -> list[_Statement]:
        found = _CHOSEN.match(self._text, start)
        letters = found and parse_letters(found[0].replace("option", "").replace("选项", ""))
        # "A granite" is the letter with its text.
        if not found and self._option_named(self._line_from(start + 2)) == self._text[start : start + 1]:
            return [_Statement(start, start + 1, self._text[start])]
        if not found or not letters or not set(letters) <= set(self._letters):
            return []
        is_dismissed = re.match(rf"{_VERDICT_FOLLOWS}|\)?\?|的话", self._line_from(found.end()))
        return [] if is_dismissed else [_Statement(start, found.end(), letters)]

    def _after_filler(self, start: int) -> int:
        found = re.compile(FILLER).match(self._text, start)
        return found.end() if found else start

    def _declared(self) -> Iterator[_Statement]:
        boxes = (self._after_filler(start) for start, _ in self._plain.boxed)
        for start in (*boxes, *(found.end() for found in _DECLARES.finditer(self._text))):
            clause = re.split(r"[.,](?: |$)|。", self._line_from(start))[0]
            if statements := self._at(start):
                yield from statements
            elif letter := self._option_named(clause):
                yield _Statement(start, start + len(clause), letter)

    def _ticked(self) -> Iterator[_Statement]:
        """In a list of the options, those whose line ends on a tick or on "correct"."""
        found = list(_TICKED.finditer(self._text))
        letters = {each[1] for each in found}
        if letters and letters <= set(self._letters):
            yield _Statement(found[0].start(), len(self._text), "".join(sorted(letters)))

    def _opening(self) -> Iterator[_Statement]:
        """A letter that opens the answer and is not the subject of a sentence."""
        for found in self._at(self._after_filler(0)):
            rest = self._line_from(found.end)
            stands_alone = _ENDS_A_CHOICE.match(rest) or self._option_named(rest)
            if stands_alone and not _CROSSED.search(rest) and not self._lists_others(found, len(self._text)):
                yield found

    def _approved(self) -> Iterator[_Statement]:
        found = list(_APPROVED.finditer(self._text))
        letters = {letter for each in found for letter in re.findall(_LETTER, each[1])}
        if letters and letters <= set(self._letters) and not REFUSAL.search(self._text):
            yield _Statement(found[0].start(), found[-1].end(), "".join(sorted(letters)))

    def _suggested(self) -> Iterator[_Statement]:
        """A letter alone on the last line, else in bold, else after a word such as "is"."""
        if REFUSAL.search(self._text):
            return
        last_line = self._text.rstrip().rfind("\n") + 1
        labels = {found[1] for found in _LABEL.finditer(self._text)}
        alone = [
            found
            for found in self._at(self._after_filler(last_line))
            if last_line and not self._text[found.end :].strip(" \n.。)]*")
            if not self._lists_others(found._replace(end=0), last_line, bare_lines=True)
        ]
        bold = [found for start, _ in self._plain.bold for found in self._at(self._after_filler(start))]
        said = [found for each in _SUGGESTS.finditer(self._text) for found in self._at(each.end())]
        only_bold = bold if len({found.choice for found in bold}) == 1 else []
        yield from (
            alone
            or only_bold
            or [
                found
                for found in said
                if found.choice in labels
                or not re.match(r" (?!because|since|as\b)[a-z]", self._line_from(found.end))
            ]
        )

    def _by_text(self) -> Iterator[_Statement]:
        """The only option whose text is there. Without options, the only letter, as in "Vitamin C"."""
        text = _bare(self._text)
        if REFUSAL.search(self._text):
            return
        named = {
            option
            for option in self._options
            if option and re.search(rf"(?<![a-z0-9.-]){re.escape(option)}(?![a-z0-9]|\.[0-9])", text)
        }
        named = {option for option in named if not any(option in other for other in named - {option})}
        letters = set(re.findall(_LETTER, self._text))
        choice = None
        if len(named) == 1:
            (option,) = named
            choice, text = self._option_named(option), text.replace(option, "")
        elif not named and not re.search("option|选项", text):
            bare = self._text.rstrip(" \n.。)")
            is_pointed_at = not self._options or bare[:-1].rstrip(" (").endswith((":", ">", "→"))
            choice = bare[-1] if is_pointed_at and bare[-1:] in letters else None
        if choice and letters <= {choice} and not _DISMISSED.search(text):
            yield _Statement(0, len(self._text), choice)

    def _lists_others(self, chosen: _Statement, end: int, *, bare_lines: bool = False) -> bool:
        """Whether other options follow in the same form, neither dismissed nor as part of an explanation."""
        lines = re.compile(rf"(?m)^\(?({_LETTER})[.)]?$").finditer(self._text, chosen.end, end)
        for found in (*lines, *(() if bare_lines else _LABEL.finditer(self._text, chosen.end, end))):
            if found[1] in self._letters and found[1] not in chosen.choice:
                before = self._text[chosen.end : found.start()]
                own_words = _LABEL.split(self._line_from(found.end()))[0]
                option = self._options[LETTERS.index(found[1])] if self._options else ""
                return not (
                    _EXPLANATION.search(before) or _DISMISSED.search(_bare(own_words).replace(option, ""))
                )
        return False

    def _refuse_rivals(self, chosen: _Statement) -> None:
        line = self._line_from(chosen.end)
        own = self._options[LETTERS.index(chosen.choice[0])] if self._options else ""
        if own and _bare(line) == own:
            return
        rival = _RIVAL.search(re.split(rf"{_EXPLANATION.pattern}|\b(?:not|neither|unlike)\b|不是", line)[0])
        if rival and rival[1] not in chosen.choice:
            raise NoClearAnswer(
                Reason("gives both {first} and {second}", first=chosen.choice, second=rival[1])
            )
        # "Answer: A. ... B. ..." goes on to the next options without ending its paragraph.
        paragraph = re.compile(r"\n\s*\n|。|$").search(self._text, chosen.end)
        if chosen.choice == "A" and paragraph and self._lists_others(chosen, paragraph.start()):
            raise NoClearAnswer(Reason("lists several options"))


def _bare(text: str) -> str:
    return fold(text).casefold().strip(" \n.。,、:)\"'*")


def yes_or_no(answer: str) -> str:
    """ "yes" or "no": what the answer declares, else what opens or closes it. Raises `NoClearAnswer`."""
    text, boxed, _ = plain_text(answer)
    text = text.strip("\n ") if not boxed else text
    declared = [found.end() for found in re.finditer(ANNOUNCEMENT + FILLER, text)]
    opening = {0, *(found.end() for found in _OPENS_A_SENTENCE.finditer(text))}
    called = [found.end() for found in _CALLS_IT.finditer(text)]
    for starts in ([*declared, *(start for start, _ in boxed)], opening, called):
        found = [each for start in starts if (each := _TRUTH_ALONE.match(text, start))]
        statements = [
            _Statement(*each.span(), _yes_or_no(each)) for each in found if text[each.end() :][:1] != "?"
        ]
        if statements:
            last = _last_of(statements, text)
            other = _OTHER_TRUTH.match(text, last.end)
            if other and _yes_or_no(other) != last.choice:
                raise NoClearAnswer(Reason("gives both yes and no"))
            return last.choice
    raise NoClearAnswer(Reason("says neither yes nor no"))
