"""The sentences in which checks and the runner say why a trial did not pass.

A run stores them in English, which programs and `show` read. Here each is recognised by its form and its
values taken out, so that a page can say it in another language, whichever version made the run.
"""

import re
import string
from functools import cache

from agentgauge.reports.codes import mark as _

NESTED = ("cause", "subject")
"""The fields that may hold a reason themselves. All others are quoted as they are."""

# A narrow pattern keeps a sentence that an agent or a task's author wrote from being taken for one of ours.
_FIELDS = {
    "n": r"\d[\d,.]*",
    "quoted": r"['\"].*",
    "subject": r"the (?:answer|output|error output|log|newest message)|\S*[^\s:]|[^:]*\.\w+",
    "output": r".*",
}
_LEADING_CAUSE = r"(?:(?!: ).)+?"  # what stands before a colon is a check's name

REASONS = (
    # Around other reasons. These come first, or a value would swallow their ends.
    _("{cause} (and {n} more)"),
    _("{cause}, and {n} more"),
    _("{cause}, so its calls cannot be seen"),
    _("{cause}, so the check cannot pass"),
    _("{cause}; check base_url and the model's name"),
    _("check {name}: {cause}"),
    _("on the right code, {cause}"),
    _("not judged: {cause}"),
    # What a check looked at
    _("the answer"),
    _("the output"),
    _("the error output"),
    _("the log"),
    _("the newest message"),
    # Files and text
    _("{subject} does not exist"),
    _("{subject} cannot be read: {error}"),
    _("{subject} is a link or a special file"),
    _("{subject} is not UTF-8 text"),
    _("{subject} was added"),
    _("{subject} was changed"),
    _("{subject} was removed"),
    _("should not exist: {quoted}"),
    _("no file matches {path}"),
    _("{subject} is not as expected"),
    _("{subject} differs in white space"),
    _("{subject} does not match the pattern"),
    _("{subject} lacks {quoted}"),
    _("{subject} contains {quoted}"),
    # Data
    _("{subject} is not valid {language}: {error}"),
    _("{subject} has nothing at {query}"),
    _("{subject} should not have {quoted}"),
    _("{subject} has its keys in another order"),
    _("{subject} has {n} items, not {expected}"),
    _("{subject} lacks the item {item}"),
    _("{subject} lacks the column {quoted}"),
    _("{subject} has the same column twice"),
    _("{subject} has {n} cells in row {row}, and {expected} in its header"),
    _("{subject} is empty"),
    _("the query failed: {error}"),
    # Answers
    _("there is no answer"),
    _("the answer was too long to keep whole"),
    _("the answer was too long to keep whole, and its middle is unknown"),
    _("the first number in the answer is {found}"),
    _("the last number in the answer is {found}"),
    _("the answer holds no number"),
    _("the answer holds more than one number"),
    _("the answer commits to no number"),
    _("the answer holds no date"),
    _("the answer holds no valid JSON"),
    _("the answer holds several different JSON values"),
    _("the answer says neither yes nor no"),
    _("the answer gives both yes and no"),
    _("the answer chooses no option"),
    _("the answer lists several options"),
    _("the answer gives both {one} and {other}"),
    _("the answer gives {found}, which is not one number"),
    _("the answer ends on {found}, which is not one number"),
    _("the answer chooses {found}"),
    _("the answer holds {found}"),
    _("the answer gives {found}"),
    # Traces
    _("{n} fitting calls of {tool}, where {cause} should be"),
    _("at least {n}"),
    _("at most {n}"),
    _("the agent gave no trace"),
    _("the agent did not write its trace {path}"),
    _("step {n} of the trace is unreadable"),
    _("step {n} of the trace was too long to keep whole"),
    # Commands and tests
    _("the command exited with code {code}"),
    _("the command did not end within {n} s"),
    _("it did not end within {n} s"),
    _("{n} of {total} tests fail, first {failure}"),
    _("{n} of {total} tests ran, and {needed} must pass"),
    _("{n} tests ran, and {needed} must pass"),
    _("{n} passed"),
    _("no tests were found"),
    _("{subject} cannot be loaded: {error}"),
    _("the run ended before all tests had run"),
    _("the code under test ended the process before the check was done"),
    _("the code under test disturbed the check"),
    _("tests that must fail did not, so the test runner was tampered with"),
    _("the tests accept {n} of {total} mutants: {quoted}"),
    _("{n} mutants rejected"),
    _("check(ctx) did not pass"),
    _("it needs the program {program}, which is not installed"),
    _("it needs a judge; choose one with --judge"),
    _("the reward is {n}"),
    # Git
    _("there is no git repository at {quoted}"),
    _("not committed: {quoted}"),
    _("a {operation} is still under way"),
    _("git was told to overlook {quoted}"),
    _("the repository is on {current}, not {expected}"),
    _("there is no branch {quoted}"),
    _("there should be no branch {quoted}"),
    _("{subject} has {n} commits, not {expected}"),
    # The agent's end
    _("round {n} took over {seconds} s"),
    _("the agent exited with code {code}"),
    _("the agent was ended by signal {signal}"),
    _("the agent exceeded a cap: {cap}"),
    _("the agent reported an outage (exit code {n}){output}"),
    _("the function raised {error}"),
    _("no answer within {n} turns (`max_turns`)"),
    _("used more than {n} tokens (`max_total_tokens`)"),
    _("the model's context is full ({said})"),
    _("cannot start {program}: {error}"),
    _("hook {name} failed at {error}"),
    # Endpoints
    _("the key was refused ({said})"),
    _("access was refused ({said})"),
    _("the quota is used up ({said})"),
    _("the day's quota is used up ({said})"),
    _("the model is not available ({said})"),
    _("gave up after attempt {n}: {cause}"),
    _("no connection: {error}"),
    _("no connection within {n} s"),
    _("it fell silent for too long"),
    _("the connection was cut before the end of the reply"),
    _("the judge failed: {cause}"),
    _("the reply could not be used, after one retry: {error}"),
    # Why a run stopped, or a trial was not scored again
    _("{n} trials in a row met an infrastructure fault: {cause}"),
    _("the budget of ${limit} is spent (${spent})"),
    _("the disk that holds {folder} is full"),
    _("the suite no longer has this task"),
    _("the task's fixtures have changed"),
    _("the task's prompts have changed"),
    # Last, since it fits so much
    _("{subject} is {actual}, not {expected}"),
)


@cache
def _patterns() -> list[tuple[str, str, re.Pattern[str]]]:
    """Each reason with its longest literal part, which is quick to look for, and its pattern."""
    found = []
    for reason in REASONS:
        parts = [(literal, field) for literal, field, *_format in string.Formatter().parse(reason)]
        pattern = ""
        for literal, field in parts:
            pattern += re.escape(literal)
            if field:
                pattern += f"(?P<{field}>{_FIELDS.get(field, '.+?' if pattern else _LEADING_CAUSE)})"
        found.append((reason, max((literal for literal, _field in parts), key=len), re.compile(pattern)))
    return found


def recognise(line: str) -> tuple[str, dict[str, str]] | None:
    """The first of `REASONS` that the line is, with its values."""
    for reason, literal, pattern in _patterns():
        if literal in line and (match := pattern.fullmatch(line)):
            return reason, match.groupdict()
    return None
