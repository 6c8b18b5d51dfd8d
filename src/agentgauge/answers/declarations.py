"""Where a text declares its answer: in a box, or after words such as "the answer is"."""

import re

from agentgauge.answers.markup import PlainText, Span

_LONGEST_SENTENCE = 400

_ANNOUNCEMENT = (
    r"(?i:(?<!wrong )(?<!incorrect )\b(?P<final>final )?(?:answers?|ans\.?)"
    r"(?: to (?:the|this|your) (?:question|problem))?(?: here| therefore)?"
    r"(?P<verb> is| are| would be| should be| must be| will be)?"
    r"(?(verb)\b|(?:(?= ?[:=\n]|\" ?:| - )|(?<=ans\.)))"
    r"|(?P<last>最终)?(?<!错误)答案(?:应该?|就|则)?(?:[是为选]|(?=[:】 \n]|[A-Z0-9]))|答(?=:))"
    r"|(?m:^#### (?=\S+\s*$))|\nA: (?=[^\n]{1,40}\s*\Z)"  # as in GSM8K
)
# What may stand between an announcement and the answer.
FILLER = (
    r"(?i:[\s:=≈~*\"'(\[{【】]|- |,? ?\b(?:therefore|thus|then|clearly|indeed|simply|probably|likely|most|"
    r"about|approximately|roughly|around|exactly|option|choice|letter)\b,?|大?约|选项){0,12}"
)
ALTERNATIVE = (
    r"(?i:\bor\b|\bmaybe\b|\bperhaps\b|\bpossibly\b|\b(?:could|might|may) (?:also )?be\b"
    r"|或者?|还是|也?可能是)"
)
CORRECTION = re.compile(
    r"(?i)\b(?:wait|actually|sorry|correction|mistake|reconsider\w*|on second thought)\b"
    r"|不对|等等|更正|纠正|抱歉"
)
SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[。\n]")
_ANNOUNCED = re.compile(f"(?:{_ANNOUNCEMENT}){FILLER}")
_END = re.compile(
    rf"(?:{SENTENCE_END.pattern})(?!\s{{0,9}}{ALTERNATIVE})|\b(?:because|since)\b|因为|,\s*\"\w+\":"
)
_GOES_ON = re.compile(rf"[\s.,]{{0,9}}{ALTERNATIVE}")


def statement_end(text: str, start: int) -> int:
    """Of the sentence, less its reasons, and with an alternative that follows it."""
    found = _END.search(text, start, start + _LONGEST_SENTENCE)
    return found.start() if found else min(len(text), start + _LONGEST_SENTENCE)


def declarations(plain: PlainText) -> list[Span]:
    """Those that stand, in order. A correction or a "final answer" replaces all before it."""
    text = plain.text
    announced = list(_ANNOUNCED.finditer(text))
    spans = [
        (start, statement_end(text, end + 2) if _GOES_ON.match(text, end) else end)
        for start, end in plain.boxed
    ]
    last_box = plain.boxed[-1][1] if plain.boxed else -1
    spans += [(each.end(), statement_end(text, each.end())) for each in announced if each.start() >= last_box]
    if not spans:
        return []
    restarts = [each.start() for each in announced if each["final"] or each["last"]]
    restarts = [start for start in restarts if start <= spans[-1][0]][:1]
    restarts += [each.start() for each in CORRECTION.finditer(text, spans[0][0])]
    return [span for span in spans if span[0] >= max(restarts, default=0)]
