"""Grades an answer against a key that is a formula."""

import re
from collections.abc import Iterable, Iterator

from agentgauge.answers import formula_worker
from agentgauge.answers.grading import Mention, Result, Ruling, grade
from agentgauge.answers.markup import PlainText, Span, boxes
from agentgauge.answers.typography import without_reasoning
from agentgauge.model.reason import Reason

_LONGEST_FORMULA = 1000
_MOST_COMPARED = 12

_TOKEN = (
    r"\\[A-Za-z]+|\\[{},;! ]|[0-9]+(?:\.[0-9]+)?"
    r"|(?<![A-Za-z'])(?:sqrt|pi|sin|cos|tan|log|ln|exp|(?![aI] [a-z]{2})[A-Za-z]"
    r"|(?<=[0-9])[a-z]{2}(?<!st|nd|rd|th))(?![A-Za-z]|'[a-z])|[-+*/^_(){}\[\]=<>|√π×·²³≤≥∞−]"
)
# Atomic, or a long number that is no formula would be split into tokens in every way.
_RUN = re.compile(rf"(?>{_TOKEN})(?>(?:,? ?|(?<=[a-z])')(?>{_TOKEN})){{0,300}}")
_IS_FORMULA = re.compile(
    r"\\[A-Za-z]{2}|[√π]|\^|\bsqrt\(|[0-9a-z)] ?[+*=<>] ?[-0-9a-z(]"
    r"|[0-9][a-z] ?[-/] ?[0-9]|\b[a-z] ?[-/] ?[0-9]"
    r"|[0-9] ?- ?[0-9]* ?[a-z]\b|^[(\[][^,]+,.+[)\]]$"
)
_DELIMITED = re.compile(r"(?s)\$\$?[^$]+\$\$?\.?|\\\(.+\\\)|\\\[.+\\\]")
_DELIMITERS = re.compile(r"(?<!\\)\$|\\[()\[\]]")
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\[dt]frac", r"\\frac"),
        (r"\\(?:left|right|displaystyle)\b|\\[,;!]", ""),
        (r"(?<!\\)sqrt ?\(([^()]*)\)|√ ?\(([^()]*)\)|√ ?([0-9.]+|[a-z])", r"\\sqrt{\1\2\3}"),
        (r"π|(?<![A-Za-z\\])pi\b", r"\\pi "),
        (r"(?<![A-Za-z\\])(sin|cos|tan|log|ln|exp)\b", r"\\\1"),
        (r"\*\*", "^"),
        (r"\^\(([^()]*)\)", r"^{\1}"),
        (r"\^(-?[0-9]+)", r"^{\1}"),
        ("[×·]", "*"),
        ("−", "-"),
        ("²", "^{2}"),
        ("³", "^{3}"),
    )
]


_IN_WORDS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\boxed ?\{\s*\}", ""),
        (r"(?i)\b(?:the )?square root of ([0-9]+|[a-z]\b)", r"sqrt(\1)"),
        (r"(?<=[0-9a-z)]) squared\b", "^2"),
        (r"(?:(?<=[0-9)π])|(?<=\bpi)) times (?=[0-9(π]|pi\b|sqrt)", " * "),
        (r"(?:(?<=[0-9)])|(?<=[0-9][a-z])) plus (?=[0-9(])", " + "),
        (r"(?:(?<=[0-9)])|(?<=[0-9][a-z])) minus (?=[0-9(])", " - "),
    )
]


def is_formula(key: str, *, among_formulas: bool = False) -> bool:
    """Whether the key is mathematics, and no name, path or phrase. `among_formulas`, 2x is too."""
    if len(key) > _LONGEST_FORMULA:
        return False
    if _DELIMITED.fullmatch(key) or re.search(
        r"\\(?:(?:[dt]?frac|sqrt|pi|infty|circ)(?![A-Za-z])|(?:begin|text|math..)\{)", key
    ):
        return True
    is_run = _RUN.fullmatch(key) and not key.startswith("+") and any(map(str.isalnum, key))
    return bool(is_run and (among_formulas or _IS_FORMULA.search(key)))


def _latex(formula: str) -> str:
    text = _DELIMITERS.sub("", formula).strip().rstrip(".")
    for pattern, replacement in _SPELLINGS:
        text = pattern.sub(replacement, text)
    return text


def _spelling(formula: str) -> str:
    return "".join(_latex(formula).split())


def _symbols(formula: str) -> list[str]:
    """Its numbers and variables, which tell 2x+6 from 2(x+3) but not from 6+2x."""
    return sorted(
        re.findall(r"[0-9]+|[A-Za-z]", re.sub(r"\\[A-Za-z]+", " ", _latex(formula.rpartition("=")[2])))
    )


def _in_signs(text: str) -> str:
    text = _DELIMITERS.sub(" ", text)
    for pattern, replacement in _IN_WORDS:
        text = pattern.sub(replacement, text)
    return text


def _formulas(text: str, *, whole: bool) -> Iterator[Span]:
    """Each run of mathematics in prose. Of a chain of equations only the last side, unless `whole`."""
    for found in _RUN.finditer(text):
        start = found.start() + (0 if whole else found[0].rfind("=") + 1)
        end = found.start() + len(found[0].rstrip(" (["))  # the bracket opens a remark
        if any(map(str.isalnum, text[start:end])):
            yield start, end


def _asks_for_a_form(key: str, givens: Iterable[str]) -> bool:
    """Whether the question holds the key in another form, so that being equal to it shows nothing."""
    formulas = [each for each in givens if len(each) <= _LONGEST_FORMULA and "=" not in each]
    return any(formula_worker.equal(_latex(key), _latex(each)) for each in formulas[-_MOST_COMPARED:])


def grade_formula(answer: str, key: str, question: str = "") -> Ruling:
    """Blocks while formulas are compared."""
    text = _in_signs(without_reasoning(answer))
    text = re.sub(r"(?<![\w)])\*\*|\*\*(?![\w(])", "  ", text)
    boxed = [content for _, content in boxes(text)]
    wanted = _spelling(key)
    if _spelling(text) == wanted:
        return Ruling(Result.RIGHT, Reason("the answer gives {found}", found=text.strip()))
    spans = boxed or list(_formulas(text, whole="=" in key))
    asked = _in_signs(question)
    givens = {_spelling(asked[start:end]): asked[start:end] for start, end in _formulas(asked, whole=True)}
    results = {wanted: Result.RIGHT}
    mentions = []
    for start, end in reversed(spans):
        written = text[start:end].strip()
        spelling = _spelling(written)
        is_given = spelling in givens and spelling != wanted
        if spelling not in results:
            can_compare = len(results) <= _MOST_COMPARED and len(written) <= _LONGEST_FORMULA
            equal = formula_worker.equal(_latex(key), _latex(written)) if can_compare else None
            # The question's own formula equals the key of "simplify", and is no answer to it.
            results[spelling] = {True: Result.RIGHT, False: Result.WRONG, None: Result.UNCLEAR}[equal]
            if is_given and equal:
                results[spelling] = Result.UNCLEAR if boxed else Result.WRONG
            elif equal and _symbols(written) != _symbols(key) and _asks_for_a_form(key, givens.values()):
                results[spelling] = Result.UNCLEAR
        is_symbol = len(spelling) == 1 and results[spelling] is Result.WRONG and not spelling.isdigit()
        mentions.append(Mention(start, end, written, results[spelling], is_given or is_symbol))
    absent = Ruling(Result.WRONG, Reason("the answer holds no formula"))
    return grade(PlainText(text, boxed, []), mentions[::-1], absent, question)
