import operator
import re
from collections import deque, namedtuple

from flags.conditions import all_of, any_of, comparison, look_up, negation, version
from flags.errors import RuleError

Token = namedtuple("Token", "kind text column")

RESERVED = {"or", "and", "not", "segment", "has", "in", "true", "false"}
EQUALITIES = {"==": operator.eq, "!=": operator.ne}
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LITERALS = {
    "NUMBER": lambda text: float(text) if "." in text else int(text),
    "VERSION": lambda text: version(text[1:]),
    "STRING": lambda text: re.sub(r"\\(.)", r"\1", text[1:-1]),
    "true": lambda text: True,
    "false": lambda text: False,
}
TOKEN = re.compile(
    r"""(?P<STRING>"(?:[^"\\]|\\["\\])*")
    | (?P<NUMBER>-?\d+(?:\.\d+)?)
    | (?P<VERSION>v\d+(?:\.\d+)+)
    | (?P<PATH>[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)
    | [=!<>]= | \S""",
    re.VERBOSE,
)


def _token(match):
    """A reserved word or a symbol is its own kind."""
    kind = match[0] if match[0] in RESERVED else match.lastgroup or match[0]
    return Token(kind, match[0], match.start() + 1)


class Parser:
    def __init__(self, owner, text, segments, within=()):
        self.owner = owner
        self.segments = segments
        self.within = within
        self.tokens = deque([*map(_token, TOKEN.finditer(text)), Token("END", "the end", len(text) + 1)])

    def parse(self):
        condition = self.condition()
        self.expect("END")
        return condition

    def accept(self, *kinds):
        return self.tokens.popleft() if self.tokens[0].kind in kinds else None

    def expect(self, *kinds):
        token = self.tokens[0]
        if not self.accept(*kinds):
            raise RuleError(self.owner, token.column, f"unexpected {token.text}")
        return token

    def series(self, part, separator):
        parts = [part()]
        while self.accept(separator):
            parts.append(part())
        return parts

    def condition(self):
        return any_of(self.series(lambda: all_of(self.series(self.negation, "and")), "or"))

    def negation(self):
        return negation(self.negation()) if self.accept("not") else self.atom()

    def atom(self):
        if self.accept("("):
            inner = self.condition()
            self.expect(")")
            return inner
        if self.accept("segment"):
            return self.segment()
        if self.accept("has"):
            path = self.expect("PATH").text
            return lambda user: look_up(path, user) is not None
        path = self.expect("PATH").text
        if token := self.accept(*EQUALITIES):
            return comparison(path, EQUALITIES[token.kind], self.literal(*LITERALS))
        if token := self.accept(*ORDERINGS):
            return comparison(path, ORDERINGS[token.kind], self.literal("NUMBER", "VERSION"))
        return negation(self.membership(path)) if self.accept("not") else self.membership(path)

    def membership(self, path):
        self.expect("in")
        self.expect("[")
        literals = self.series(lambda: self.literal(*LITERALS), ",")
        self.expect("]")
        return any_of([comparison(path, operator.eq, literal) for literal in literals])

    def segment(self):
        self.expect("(")
        column = self.tokens[0].column
        name = self.literal("STRING")
        self.expect(")")
        if name not in self.segments or name in self.within:
            raise RuleError(self.owner, column, f"the segment {name} is unknown, or uses itself")
        return Parser(name, self.segments[name], self.segments, [*self.within, name]).parse()

    def literal(self, *kinds):
        token = self.expect(*kinds)
        return LITERALS[token.kind](token.text)
