"""Grades an answer against a key that is one or more letters of options."""

import re
from collections.abc import Iterator, Sequence

from agentgauge.answers import LETTERS
from agentgauge.answers.declarations import ALTERNATIVE, CORRECTION, FILLER, declarations, statement_end
from agentgauge.answers.grading import (
    Mention,
    Result,
    Ruling,
    among,
    in_context,
    is_asserted,
    is_denied,
    within,
)
from agentgauge.answers.markup import Span, plain_text
from agentgauge.answers.topics import stem, terms
from agentgauge.answers.typography import fold
from agentgauge.model.reason import Reason

_SHORT_ANSWER = 160
_PLACES = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905

# "A square" and "I think" hold no letter, but "A because" does.
_LETTER = (
    r"(?<![A-Za-z0-9'°_])"
    r"(?:[B-HJ]|[AI](?! (?!(?:and|or|is|as|because|since|seems|but|which)\b)[a-z0-9])(?!'))"
    r"(?![A-Za-z0-9+#_]| ?=|-[A-Za-z]|\.[A-Za-z]\.)"
)
_JOINT = r"[)\]]?(?: ?(?:[,、/&+]|和|与|及|,? ?and) ?| )(?:选项|option )?[(\[]?"
_CHOSEN = re.compile(
    rf"(?:{_LETTER}|[A-J]{{2,10}}(?![A-Za-z0-9])|[a-j](?=[).]|\s*$))"
    rf"(?:{_JOINT}{_LETTER}(?=[)\]]?(?:\s*$|[ ]?[\n.,;、/&+。和与及]| and | [A-J]\b))){{0,9}}"
)
_ANY_LETTER = re.compile(_LETTER)
# Beside those that serve every kind of key. In any language, a last line such as "Antwort: C" declares.
_CHOOSES = re.compile(
    r"(?:(?i:\b(?:correct|right|best|closest|final|my) (?:option|choice)s?(?: is| are|:)"
    r"|\b(?:I|we)(?:'d|'ll| would| will)? (?:choose|pick|select|go with)\b)"
    r"|(?<![不没别能])(?<!不应)(?<!不应该)选择?(?!项)|正确的?选项(?:应该?)?[是为有:]"
    rf"|\n(?i:(?!wrong|incorrect|not|option|错)[^\W\d]{{2,12}} ?:)?(?= ?\(?[A-J][).]?\s*\Z)){FILLER}"
)
_MARKED = re.compile(r"(?s)(?:(?i:option|choice) [A-J].?|选项[A-J].?|(?<![\w}])\([A-J]\))\Z")
_FILLER = re.compile(FILLER)
_STANDS_ALONE = re.compile(r"[ \t]*(?:$|\n)|[.,:;!)\]。、】\"]| ?[-(]| (?:because|since)")
_LABEL = re.compile(r"(?<![^\s(,;。、:])([A-J])(?:[.):、] ?|$)", re.MULTILINE)
_DENIAL = re.compile(r"\b(?:not|neither|unlike)\b|不是")
_DISMISSED = re.compile(r"\)?(?:选?项)? ?(?:is (?:wrong|incorrect)|是?错)")
_EXPLANATION = re.compile(r"(?i)\b(?:explanation|because|reason(?:ing)?|why)\b|解析|解释|因为|理由")
_RIVAL = re.compile(rf"(?:{ALTERNATIVE}(?: it's| it is|是)?{FILLER}|[,&] ?\(|and \()({_LETTER})")


def parse_letters(written: str) -> str | None:
    """The letters of a key such as B, (b) or "A, C", in order."""
    bare = re.sub(r"[\s(),.、/;|\[\]\"']|和|\band\b", "", fold(written))
    letters = bare.upper() if len(bare) == 1 else bare
    is_set = letters and set(letters) <= set(LETTERS) and len(set(letters)) == len(letters)
    return "".join(sorted(letters)) if is_set else None


def options_in_question(question: str) -> list[str]:
    """The texts of options that a question sets out itself, each on its line."""
    found = re.findall(r"(?m)^\(?([A-J])[.．)、:] ?(.+)", question)
    return (
        [text for _, text in found]
        if len(found) > 1 and "".join(each for each, _ in found) == LETTERS[: len(found)]
        else []
    )


def grade_choice(answer: str, key: str, options: Sequence[str] = ()) -> Ruling:
    """`key` has the letters in order. An answer may also name an option by its text."""
    return _ChoiceAnswer(answer, key, options).ruling()


def _bare(text: str) -> str:
    return text.lower().strip(" \n.。,、:)\"'*")


class _ChoiceAnswer:
    """The options that one answer names, beside the key."""

    def __init__(self, answer: str, key: str, options: Sequence[str]) -> None:
        self._plain = plain_text(answer)
        self._text, self._key = self._plain.text, key
        self._letters = LETTERS[: len(options)] or LETTERS
        self._options = [_bare(plain_text(option).text) for option in options]

    def ruling(self) -> Ruling:
        text = self._text
        # The text of an option may itself look like letters: "A and B".
        if len(_bare(text)) > 1 and (letter := self._option_named(text)):
            return among([self._mention(0, len(text), letter)])
        spans = declarations(self._plain) or [
            (found.end(), statement_end(text, found.end()))
            for found in _CHOOSES.finditer(text)
            if not self._lists_options(0, found.start()) or found[0].strip()
        ]
        named = list(self._named())
        if (
            chosen := [each for span in spans[-100:] for each in self._declared(span, named)]
            or self._opening()
        ):
            return among([in_context(text, each) for each in chosen])
        return self._by_mentions(named)

    def _by_mentions(self, named: list[Mention]) -> Ruling:
        """In a long answer a bare letter may be a variable, and an option's text part of the working."""
        text = self._text
        is_short = len(text) <= _SHORT_ANSWER
        first_sentence = min(statement_end(text, 0), _SHORT_ANSWER)
        mentions = [
            each._replace(
                incidental=not is_short and (each.end > first_sentence or text[each.start].isdigit())
            )
            for each in named
        ]
        first_words = tuple(f"{option.split()[0]} " for option in self._options if " " in option)
        for found in _ANY_LETTER.finditer(text):
            is_in_a_name = text[max(0, found.start() - 30) : found.start()].lower().endswith(first_words)
            if found[0] in self._letters and not is_in_a_name and not _DISMISSED.match(text, found.end()):
                is_marked = _MARKED.search(text, max(0, found.start() - 8), found.end() + 1)
                mentions.append(
                    self._mention(*found.span(), found[0])._replace(incidental=not (is_short or is_marked))
                )
        mentions = [in_context(text, each) for each in sorted(mentions)]
        if not mentions and is_short and (hint := self._hint()):
            return Ruling(
                Result.UNCLEAR, Reason("the answer gives {found}, which may be the key", found=hint)
            )
        if not any(each.written in self._key for each in mentions):
            return Ruling(Result.WRONG, Reason("the answer does not choose {key}", key=self._key))
        candidates = [each for each in mentions if not each.incidental]
        rivals = [each for each in named if not is_denied(text, each.start)]
        if is_asserted(text, candidates) and (ruling := among(candidates + rivals)).result is Result.RIGHT:
            return ruling
        return among([each._replace(match=Result.UNCLEAR) for each in mentions])

    def _hint(self) -> str | None:
        """The key's place in the list, or a word that only its option has."""
        index = LETTERS.index(self._key[0])
        others = terms(" ".join(self._options[:index] + self._options[index + 1 :]))
        own = terms(" ".join(self._options[index : index + 1])) - others | {stem(_PLACES[index])}
        return next((word for word in re.findall("[A-Za-z]+", self._text) if stem(word) in own), None)

    def _mention(self, start: int, end: int, letters: str) -> Mention:
        return Mention(start, end, letters, Result.RIGHT if letters == self._key else Result.WRONG)

    def _option_named(self, text: str) -> str | None:
        bare = _bare(text)
        return LETTERS[self._options.index(bare)] if bare and self._options.count(bare) == 1 else None

    def _named(self) -> Iterator[Mention]:
        """Where the text of an option stands, other than as part of a longer option's."""
        texts = "|".join(map(re.escape, sorted(filter(None, self._options), key=len, reverse=True)))
        pattern = rf"(?i)(?<![a-z0-9.-])(?:{texts})(?![a-z0-9]|[.,][0-9])"
        for found in re.finditer(pattern, self._text) if texts else ():
            if letter := self._option_named(found[0]):
                yield self._mention(*found.span(), letter)

    def _letters_at(self, start: int) -> list[Mention]:
        """The choice that starts there, and what its own sentence sets beside it."""
        text = self._text
        found = _CHOSEN.match(text, start)
        letters = found and parse_letters(found[0].replace("option", "").replace("选项", ""))
        if not found or not letters or not set(letters) <= set(self._letters):
            return []
        mentions = [self._mention(start, found.end(), letters)]
        following = text[found.end() : found.end() + 3]
        after = found.end() + len(following) - len(following.lstrip(").: "))
        own_text = self._option_named(text[after : statement_end(text, after)])
        if own_text and len(letters) == 1:
            # The letter of one option may come with the text of another.
            return [*mentions, self._mention(start, found.end(), own_text)]
        end = statement_end(text, found.end())
        denial = _DENIAL.search(text, found.end(), end)
        rivals = _RIVAL.finditer(text, found.end(), denial.start() if denial else end)
        return mentions + [self._mention(*each.span(1), each[1]) for each in rivals]

    def _lists_options(self, start: int, end: int) -> bool:
        """Whether several options are set out there, each under its letter."""
        return len({found[1] for found in _LABEL.finditer(self._text, start, end)} & set(self._letters)) > 1

    def _declared(self, span: Span, named: list[Mention]) -> list[Mention]:
        filler = _FILLER.match(self._text, span[0])
        start = filler.end() if filler else span[0]
        if letter := self._option_named(self._text[slice(*span)]) if span[1] - start > 2 else None:
            return [self._mention(*span, letter)]
        if mentions := self._letters_at(start):
            line_end = self._text.find("\n", start, start + 400)
            is_list = mentions[0].written == "A" and self._lists_options(
                start, line_end if line_end > 0 else start + 400
            )
            return [mentions[0]._replace(match=Result.UNCLEAR)] if is_list else mentions
        return [each for inside in within(named, [span]) if inside[0].start <= start + 4 for each in inside]

    def _opening(self) -> list[Mention]:
        """A letter that opens the answer, and is neither a sentence's subject nor the first of a list."""
        filler = _FILLER.match(self._text)
        mentions = self._letters_at(filler.end() if filler else 0)
        if (
            not mentions
            or CORRECTION.search(self._text)
            or not _STANDS_ALONE.match(self._text, mentions[0].end)
        ):
            return []
        if self._text[mentions[0].start].islower() and len(self._text) > _SHORT_ANSWER:
            return []  # "(a)" numbers the first part of a long answer
        explanation = _EXPLANATION.search(self._text)
        is_all = mentions[0].end >= len(self._text.rstrip(" .\n"))
        is_list = self._lists_options(0, explanation.start() if explanation else len(self._text))
        return [] if is_list and not is_all else mentions
