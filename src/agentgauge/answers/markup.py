"""An answer without its LaTeX, Markdown and citations."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from agentgauge.answers.typography import BOLD, fold_characters, without_reasoning

Span = tuple[int, int]

_BOX_OPEN, _BOX_CLOSE, _BOLD_OPEN, _BOLD_CLOSE = _MARKS = "\ue000\ue001\ue002\ue003"
_MARK = re.compile(f"([{_MARKS}])")
_HAS_MARKUP = re.compile(r"[\\{]|\*\*")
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
        (BOLD.pattern, rf"{_BOLD_OPEN}\1{_BOLD_CLOSE}"),
        (r"\\[A-Za-z]+", " "),
    )
]
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{|(?i:<answer>)")
_BOX_PART = re.compile(r"(?s)\\.|[{}]|(?i:</answer>)")
_LONGEST_BOX = 1000
# Links, footnote marks such as [1], [doc-07] and 【4:0†source】, and a closing list of sources.
_CITATION = re.compile(
    r"(?i)\(?https?://[!-(*-~]+\)?|【[0-9][^】\n]{0,60}】|<<[^<>\n]{1,80}>>"
    r"|\[\^?(?:[a-z][a-z_ .:#-]{0,30})?[0-9]{1,3}(?:[,-] ?[0-9]{1,3}){0,9}(?:\.[a-z]{2,4})?\]"
    r"|\((?:see|source|ref|doc|section|page|pp?\.)\b[^()\n]{0,80}\)"
    r"|(?:(?<=\n)|(?<=[.。] ))[#*\- ]{0,6}(?:sources?|references?|confidence|来源|参考资料|置信度)\**[:：].*"
)
_LIST_MARKER = re.compile(
    r"(?im)^[#*\- ]{0,8}[0-9]{1,2}(?:[.)]\*{0,2} (?=\S)|、)"
    r"|\b(?:step|section|article|page) [0-9][0-9.]{0,8}\b"
)


class PlainText(NamedTuple):
    """An answer without its markup, and the stretches that the markup singled out."""

    text: str
    boxed: list[Span]
    bold: list[Span]


def boxes(text: str) -> Iterator[tuple[Span, Span]]:
    """Each outermost `\\boxed{}` or `<answer>` element: where it stands, and where its content does."""
    position = 0
    while opening := _BOX.search(text, position):
        position, depth = opening.end(), 1
        for part in _BOX_PART.finditer(text, position, position + _LONGEST_BOX):
            depth += (part[0] == "{") - (part[0] == "}" or part[0][0] == "<")
            if not depth:
                if text[position : part.start()].strip():  # an empty one only repeats the instruction
                    yield (opening.start(), part.end()), (position, part.start())
                position = part.end()
                break
        else:
            position += _LONGEST_BOX


def _with_box_marks(text: str) -> str:
    parts, position = [], 0
    for (start, end), content in boxes(text):
        inner = _BOX.sub("", text[slice(*content)]).strip()
        parts += [text[position:start], _BOX_OPEN, inner, _BOX_CLOSE]
        position = end
    return "".join([*parts, text[position:]])


def without_citations(answer: str) -> str:
    """Drops the numbers that point to something else: citations and list markers."""
    said = without_reasoning(answer)
    rest = _LIST_MARKER.sub(" ", _CITATION.sub("", said))
    return rest if any(map(str.isalnum, rest)) else said


def plain_text(answer: str) -> PlainText:
    """Reads LaTeX and Markdown as a person sees them once rendered."""
    text = _with_box_marks(_MARK.sub("", without_reasoning(answer))).replace("$$", "\n").replace("`", "")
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
