"""One spelling for text that differs only in typography."""

import re
import unicodedata

_CJK = "\u3000-\u30ff\u3400-\u9fff"
_SAME = str.maketrans(
    {
        **dict.fromkeys("‘’‚‛′ʼ´", "'"),
        **dict.fromkeys("“”„‟«»「」『』", '"'),
        **dict.fromkeys("‐‑‒–—―−", "-"),
        **dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0e\ufe0f\ufeff", ""),
        # NFKC alone would run these into the digit before them: 4½ is not 41/2, nor 10² 102.
        **{sign: " " + unicodedata.normalize("NFKC", sign) for sign in "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"},
    }
)
_EXPONENT = re.compile("(?<=[0-9])(?=[⁰¹²³⁴-⁹⁻])")
_SPACES = re.compile(r"[ \t]{2,}|\t")
_SPACE_BESIDE_CJK = re.compile(rf"(?<=[{_CJK}]) | (?=[{_CJK}])")
_SPACED_PUNCTUATION = re.compile(r" ?([，：；！？]) ?")
_PUNCTUATION_BESIDE_CJK = re.compile(rf"(?<=[{_CJK}])([,:;!?]) |(?<=[,:;!?]) (?=[{_CJK}])")
BOLD = re.compile(r"(?<![A-Za-z0-9*])\*\*(?=[^\s*])([^*\n]{1,300})\*\*")


def without_reasoning(answer: str) -> str:
    """Drops what a reasoning model thinks aloud, even if it never stopped."""
    said = answer.rpartition("</think>")[2]
    return "" if said.lstrip().startswith("<think>") else said


def fold_characters(text: str) -> str:
    """With one kind of quote, dash and space, and no full-width or invisible characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _EXPONENT.sub("^", text).translate(_SAME))
        text = text.replace("⁄", "/").replace("−", "-")
    return _SPACES.sub(" ", text.replace("\r\n", "\n"))


def fold(text: str) -> str:
    """Also without bold type, and without the optional spaces in Chinese text."""
    text = BOLD.sub(r"\1", text)
    if text.isascii():
        return fold_characters(text)
    text = fold_characters(_SPACED_PUNCTUATION.sub(r"\1 ", text))
    return _SPACE_BESIDE_CJK.sub("", _PUNCTUATION_BESIDE_CJK.sub(r"\1", text))
