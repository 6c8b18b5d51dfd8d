"""Splits a shell script into pipelines, commands and words.

`shlex` knows neither substitutions nor here-documents, and full parsers reject broken input or backtrack
on it. This takes one pass over any text, and never fails.
"""

import re
from dataclasses import dataclass, field

_MAX_NESTING = 24
_TOKEN = re.compile(
    r"""(?P<continuation>\\\r?\n)
    |(?P<space>[^\S\n]+)
    |(?P<arithmetic>\$?\(\([^()\n]{0,200}\)\))
    |(?P<definition>\([ \t]{0,8}\))
    |(?P<substitution>[$<>]\()
    |(?P<group>\()
    |(?P<close>\))
    |(?P<redirect>\d?(?:<<<|<<-?|&>>?|>>|>\||[<>]&|<>|[<>]))
    |(?P<end>&&|\|\||[;&\n])
    |(?P<pipe>\|&?)
    |(?P<single>'[^']*+'?)
    |(?P<escapes>\$'(?:[^'\\]++|\\.)*+'?)
    |(?P<double>")
    |(?P<backticks>`[^`]*+`?)
    |(?P<escaped>\\.)
    |(?P<plain>[^\s'"`\\$()<>|&;]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED_TOKEN = re.compile(r'\\[$`"\\\n]|\$\((?!\()|`[^`]*+`?|"|[^"`\\$]+|.', re.DOTALL)
_HERE_TOKEN = re.compile(r"\\[$`\\]|\$\((?!\()|[^\\$]+|.", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|0?([0-3][0-7]{2})|([nt]))")

Script = list[list["ShellCommand"]]
Word = list["str | Script"]  # literal text, and command substitutions


@dataclass(slots=True)
class ShellCommand:
    words: list[Word] = field(default_factory=list)
    redirects: list[tuple[str, Word]] = field(default_factory=list)
    group: Script | None = None  # of `( ... )`
    defines: bool = False  # the last word names a function


def unescaped(text: str) -> str:
    """Expand escapes as `printf` and `$'...'` do."""

    def character(match: re.Match[str]) -> str:
        if match[3]:
            return "\n" if match[3] == "n" else "\t"
        return chr(int(match[1], 16) if match[1] else int(match[2], 8))

    return _ESCAPE.sub(character, text)


def parse(text: str, depth: int = 0) -> Script:
    return _Parser(_Source(text), depth).script(nested=False)


@dataclass(slots=True)
class _Source:
    text: str
    at: int = 0
    here_documents: list[tuple[Word, bool]] = field(default_factory=list)  # with whether they are quoted


class _Parser:
    def __init__(self, source: _Source, depth: int) -> None:
        self._source = source
        self._depth = depth
        self._script: Script = []
        self._pipeline: list[ShellCommand] = []
        self._command = ShellCommand()
        self._word: Word = []
        self._quoted = False
        self._redirect = ""

    def script(self, *, nested: bool) -> Script:
        source = self._source
        while token := _TOKEN.match(source.text, source.at):
            source.at = token.end()
            kind = token.lastgroup or ""
            if kind == "close" and nested:
                break
            if kind in ("space", "redirect", "pipe", "end", "close", "definition", "group"):
                self._operator(kind, token[0])
            else:
                self._word_part(kind, token[0])
        self._end_pipeline()
        return self._script

    def _nested(self) -> Script:
        if self._depth >= _MAX_NESTING:
            self._end_pipeline()
            return []
        return _Parser(self._source, self._depth + 1).script(nested=True)

    def _operator(self, kind: str, text: str) -> None:
        is_array = bool(self._word) and isinstance(self._word[-1], str) and self._word[-1].endswith("=")
        self._end_word()
        if kind == "redirect":
            self._redirect = text.lstrip("0123456789")
        elif kind == "pipe":
            self._end_command()
        elif kind == "group":
            group = self._nested()
            self._command.group = None if is_array else group
        elif kind == "close":  # what came before is a pattern of `case`
            self._command, self._pipeline = ShellCommand(), []
        elif kind == "definition":
            self._command.defines = not is_array
            self._end_pipeline()
        elif kind == "end":
            # A line that ends in `|` goes on.
            if text != "\n" or self._command.words or self._command.group or not self._pipeline:
                self._end_pipeline()
            if text == "\n":
                self._read_here_documents()

    def _word_part(self, kind: str, text: str) -> None:
        source = self._source
        self._quoted |= kind in ("single", "double", "escaped")
        if kind == "plain" and text[0] == "#" and not self._word:
            line_end = source.text.find("\n", source.at)
            source.at = len(source.text) if line_end < 0 else line_end
        elif kind == "substitution":
            script = self._nested()
            self._word.append(script)
        elif kind == "backticks":
            self._word.append(parse(text.strip("`"), self._depth + 1))
        elif kind == "double":
            parts = self._interpolated(_QUOTED_TOKEN)
            self._word += parts
        elif kind == "single":
            self._word.append(text.strip("'"))
        elif kind == "escapes":
            self._word.append(unescaped(text[2:].removesuffix("'")))
        elif kind != "continuation":
            self._word.append(text[1] if kind == "escaped" else text)

    def _interpolated(self, tokens: re.Pattern[str]) -> Word:
        source = self._source
        word: Word = [""]
        while token := tokens.match(source.text, source.at):
            source.at, text = token.end(), token[0]
            if text == "$(":
                word.append(self._nested())
            elif tokens is _QUOTED_TOKEN and text == '"':
                break
            elif tokens is _QUOTED_TOKEN and text[0] == "`":
                word.append(parse(text.strip("`"), self._depth + 1))
            else:
                word.append(text[1:].strip("\n") if text[0] == "\\" and len(text) == 2 else text)
        return word

    def _read_here_documents(self) -> None:
        source = self._source
        waiting, source.here_documents = source.here_documents, []
        for word, quoted in waiting:
            last_line = "".join(part for part in word if isinstance(part, str))
            start = end = source.at
            while source.at < len(source.text):
                source.at = source.text.find("\n", end) + 1 or len(source.text)
                if source.text[end : source.at].strip() == last_line:
                    break
                end = source.at
            body = source.text[start:end]
            literal = quoted or self._depth >= _MAX_NESTING
            word[:] = (
                [body] if literal else _Parser(_Source(body), self._depth + 1)._interpolated(_HERE_TOKEN)
            )

    def _end_word(self) -> None:
        if not self._word:
            return
        if self._quoted and self._word in (["~"], ["", "~"]):
            self._word = ["./~"]
        if self._redirect:
            self._command.redirects.append((self._redirect, self._word))
            if self._redirect in ("<<", "<<-"):
                self._source.here_documents.append((self._word, self._quoted))
        else:
            self._command.words.append(self._word)
        self._word, self._quoted, self._redirect = [], False, ""

    def _end_command(self) -> None:
        self._end_word()
        if self._command.words or self._command.redirects or self._command.group:
            self._pipeline.append(self._command)
        self._command, self._redirect = ShellCommand(), ""

    def _end_pipeline(self) -> None:
        self._end_command()
        if self._pipeline:
            self._script.append(self._pipeline)
        self._pipeline = []
