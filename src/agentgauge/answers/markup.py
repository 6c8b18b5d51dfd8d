"""An answer without its markup, and the words with which an answer is announced."""

import re
from typing import NamedTuple

from agentgauge.answers.typography import BOLD, fold_characters, without_reasoning

Span = tuple[int, int]

_BOX_OPEN, _BOX_CLOSE, _BOLD_OPEN, _BOLD_CLOSE = _MARKS = "\ue000\ue001\ue002\ue003"
_MARK = re.compile(f"([{_MARKS}])")
_HAS_MARKUP = re.compile(r"[\\{]|\*\*|(?i:<answer>)")
_MONEY_SCALE = re.compile(r"(?<=[$€£¥])([0-9][0-9,.]{0,20}) ?(MM?|mn|B)\b(?!\$)")
_CHEQUE_NUMERALS = re.compile("[壹贰叁肆伍陆柒捌玖拾佰仟][壹贰叁肆伍陆柒捌玖拾佰仟零万亿]{1,40}|[萬億兩]")
_EVERYDAY_NUMERALS = str.maketrans("壹贰叁肆伍陆柒捌玖拾佰仟萬億兩", "一二三四五六七八九十百千万亿两")
_PLAIN_NUMBER = r" ?(-?[0-9][0-9,.]{0,40}) ?"
_MARKUP = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\{([,.])\}", r"\1"),
        (r"\\!|\\(?:left|right|displaystyle)\b|\^\{?\\circ\}?", ""),
        (r"\\[,;: ]|\\q?quad\b|\\[()]", " "),
        (r"\\[\[\]]", "\n"),
        (r"\\([%#_])", r"\1"),
        (r"\\(?:text|math)(?:bf|rm|it)?\{([^{}]{0,300})\}", r"\1"),
        (r"\^\{ ?([-+]?[0-9]{1,9}) ?\}", r"^\1"),
        (r"\\sqrt ?(?:\[[0-9]\])?(?:\{([^{}]{0,80})\})?", r"√\1"),
        (r"\\pi(?![A-Za-z])", "π"),
        (r"\\(?:times|cdot)(?![A-Za-z])", "×"),
        (r"\\div(?![A-Za-z])", "÷"),
        (r"\\pm(?![A-Za-z])", "±"),
        (r"\\approx", "≈"),
        (r"(?<=[0-9])(?=\\[dtc]?frac)", " "),
        (r"\\[dtc]?frac ?([0-9])([0-9])", r"\1/\2"),
        (rf"\\[dtc]?frac\{{{_PLAIN_NUMBER}\}}\{{{_PLAIN_NUMBER}\}}", r"\1/\2"),
        (r"\\[dtc]?frac\{([^{}]{0,200})\}\{([^{}]{0,200})\}", r"(\1)/(\2)"),
        (r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{[^{}]{0,200}\}){0,300}+)\}", rf"{_BOX_OPEN}\1{_BOX_CLOSE}"),
        (r"(?is)<answer>\s{0,9}([^<]{0,300})</answer>", rf"{_BOX_OPEN}\1{_BOX_CLOSE}"),
        (BOLD.pattern, rf"{_BOLD_OPEN}\1{_BOLD_CLOSE}"),
        (r"\\[A-Za-z]+", " "),
    )
]

# What announces an answer, up to where the answer itself begins.
ANNOUNCEMENT = (
    r"(?i:(?<!wrong )(?<!incorrect )\b(?:answers?|ans\.?)"
    r"(?: to (?:the|this|your) (?:question|problem))?(?: here| therefore)?"
    r"(?P<verb> is| are| would be| should be| must be| will be)?"
    r"(?(verb)\b|(?:(?= ?[:=\n]|\" ?:| - )|(?<=\.)))"
    r"|(?<!错误)答案(?:应该?|就|则)?(?:[是为选]|(?=[:】 \n]|[A-Z0-9]))|答(?=:))"
)
# What may stand between an announcement and the answer.
FILLER = (
    r"(?i:[\s:=≈~*\"'(\[{【】]|- |,? ?\b(?:therefore|thus|then|clearly|indeed|simply|probably|likely|most|"
    r"about|approximately|roughly|around|exactly|option|choice|letter)\b,?|大?约|选项){0,12}"
)
# What shows that a later answer takes the place of an earlier one.
CORRECTION = re.compile(
    r"(?i)\b(?:wait|actually|however|sorry|correction|mistake|reconsider\w*|instead|final(?:ly)?|"
    r"on second thought)\b|不对|等等|更正|纠正|重新|抱歉|最终|综上"
)
ALTERNATIVE = (
    r"(?i:\bor\b|\bmaybe\b|\bperhaps\b|\bpossibly\b|\b(?:could|might|may) also be\b|或者?|还是|也?可能是)"
)
REFUSAL = re.compile(
    r"(?i)\b(?:cannot|can't|can not|unable to|impossible to|no way to) (?:be )?"
    r"(?:determine|tell|say|answer|know|see|decide|calculate)|\b(?:don't|do not) know\b|\bnot sure\b"
    r"|\bnot enough information\b|无法(?:确定|判断|回答|计算|看到)|不知道|不确定"
)
SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[。\n]")


class PlainText(NamedTuple):
    """An answer without its markup, and the stretches that the markup singled out."""

    text: str
    boxed: list[Span]
    bold: list[Span]


def plain_text(answer: str) -> PlainText:
    """Reads LaTeX and Markdown as a person sees them once rendered."""
    text = _MARK.sub("", without_reasoning(answer)).replace("$$", "\n").replace("`", "")
    text = _MONEY_SCALE.sub(lambda found: found[1] + (" billion" if found[2] == "B" else " million"), text)
    text = _CHEQUE_NUMERALS.sub(lambda found: found[0].translate(_EVERYDAY_NUMERALS), text)
    # A dollar sign is a delimiter or a currency, and neither changes a value.
    text = text.replace("\\$", "").replace("$", "")
    # Folded into a plain comma, it could be taken to group thousands.
    text = text.replace("，", ", ")
    if _HAS_MARKUP.search(text):
        for pattern, replacement in _MARKUP:
            text = pattern.sub(replacement, text)
    parts: list[str] = []
    starts: dict[str, int] = {}
    plain, length = PlainText("", [], []), 0
    for part in _MARK.split(fold_characters(text)):
        if part in (_BOX_OPEN, _BOLD_OPEN):
            starts[part] = length
        elif part == _BOX_CLOSE:
            plain.boxed.append((starts.get(_BOX_OPEN, 0), length))
        elif part == _BOLD_CLOSE:
            plain.bold.append((starts.get(_BOLD_OPEN, 0), length))
        else:
            parts.append(part)
            length += len(part)
    return plain._replace(text="".join(parts))
