"""Turns each row of a table into a question with its checks."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.labels import MAX_LABELS
from agentgauge.model.patterns import compiled
from agentgauge.model.task import Check
from agentgauge.model.validation import explain
from agentgauge.support.loose_json import text_of
from agentgauge.support.plugins import CHECKS
from agentgauge.tasks.questions import keys, options
from agentgauge.tasks.questions.attachments import attachments_in
from agentgauge.tasks.questions.columns import PARTS, Columns
from agentgauge.tasks.questions.row_checks import RowChecks
from agentgauge.tasks.questions.suite_file import SuiteFile
from agentgauge.tasks.schemas import id_problem

_SHOWN_PROBLEMS = 20
_TITLE_LENGTH = 60
_DAMAGED = re.compile(
    r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|#{2,})|[0-9](?:\.[0-9]+)?E\+[0-9]{2}"
)
_TAG_SEPARATORS = re.compile("[,;，；、|\n]")
_WORKED_SOLUTION = re.compile(r"\n#### (.+)\Z")
_LATEX_TEXT = re.compile(r"\A\$?\\text\{([^{}]+)\}\$?\Z")
_NAMES_AN_ANSWER = re.compile("(?i)answer|reference|gold|truth|ideal|答案")


class Question(NamedTuple):
    line: int
    id: str | None  # where the table gives one
    fingerprint: str  # of what is asked, wherever the row stands and whatever its key
    prompt: str
    title: str
    tags: tuple[str, ...]
    entries: list[keys.Entry]
    reference_answer: str | None
    files: dict[str, bytes]  # attachments, by their path in the workspace
    output: str = ""  # the agent's answer, in a table that is scored as it stands
    retrieved: tuple[str, ...] | None = None  # what its model was given then, where the table says


class QuestionTable:
    """Yields its questions, and then raises `InvalidFileError` if any row had a problem."""

    def __init__(
        self,
        path: Path,
        settings: SuiteFile,
        headings: Mapping[str, str] | None = None,
        *,
        with_output: bool = False,
    ) -> None:
        self.path = path
        self._settings = settings
        self._columns = columns = Columns(path, settings, headings or {}, with_output)
        self._read = {name: columns.reader(name) for name in PARTS}
        self._with_output, self._row_checks = with_output, RowChecks(settings.checks, columns.place_of)
        self._has_keys = bool(columns.expected_heading or settings.expected or settings.criterion)
        self._has_ids = bool(settings.id) or "id" in columns.places
        self._asked = list(dict.fromkeys([*columns.context, *columns.asked, *columns.options]))
        self._asked += [columns.places["files"]] if "files" in columns.places else []
        self._adds_options = set(columns.options).isdisjoint(columns.asked)
        self._is_promptfoo = columns.expected_heading.startswith("__expected")
        self._matches: Counter[str] = Counter()
        self._problems: list[Problem] = []
        self._cut_keys = self._with_alternatives = 0

    @property
    def notes(self) -> list[str]:
        """How the rows so far were read."""
        matches = ", ".join(f"{name} ({count:,})" for name, count in self._matches.most_common())
        notes = [self._columns.describe(), f"Rows by match: {matches}"]
        if self._cut_keys:
            notes.append(f"In {self._cut_keys:,} rows, the key is what follows '####' in a worked solution")
        if self._with_alternatives:
            notes.append(
                f"In {self._with_alternatives:,} rows, the key is a list of which any one answer will do"
            )
        if truths := vars(self).get("_short_truths"):
            notes.append("Keys read as yes or no: " + ", ".join(truths))
        return notes

    def reject(self, line: int, cause: str) -> None:
        self._problems.append(self._columns.table.problem(line, cause))

    def each_row(self) -> Iterator[tuple[int, Question | Problem]]:
        for line, cells in self._columns.table.rows():
            try:
                yield line, self._question(line, cells)
            except ValueError as error:
                yield line, self._columns.table.problem(line, str(error))

    def __iter__(self) -> Iterator[Question]:
        for line, found in self.each_row():
            if isinstance(found, Problem):
                self._problems.append(found)
            else:
                yield found
            if len(self._problems) >= _SHOWN_PROBLEMS:
                self.reject(line, "the rows after this one were not read")
                break
        if self._problems or not self._matches:
            empty = Problem(self.path, None, "there are no rows under the header")
            raise InvalidFileError(self._problems or [empty])

    def _cell(self, name: str, cells: list[str]) -> str:
        text = self._read[name](cells)
        if not text:
            raise ValueError(f"the {name} cell is empty")
        if _DAMAGED.fullmatch(text):
            raise ValueError(
                f"the spreadsheet saved the {name} cell as {text}; format it as text, and save again"
            )
        return text

    def _question(self, line: int, cells: list[str]) -> Question:
        columns = self._columns
        task_id = " ".join(self._cell("id", cells).split()) if self._has_ids else None
        if task_id and (cause := id_problem(task_id)):
            raise ValueError(cause)
        if not any(map(cells.__getitem__, columns.asked)):
            raise ValueError("the prompt cell is empty")
        prompt = asked = _as_prose(self._cell("prompt", cells))
        # An export may hold both as JSON strings.
        if asked.startswith('"') and self._read["expected"](cells).startswith('"'):
            prompt = asked = keys.accepted_answers(asked, "")[0]
        choices = self._options(cells)
        if columns.context:
            prompt = "\n\n".join(
                [*(_as_prose(cells[place]) for place in columns.context if cells[place]), asked]
            )
        if choices and self._adds_options:
            prompt += options.as_lines(choices)
        entries, answer = self._all_checks(cells, prompt, choices)
        tags, attached = self._read["tags"](cells), self._read["files"](cells)
        files = attachments_in(attached, self.path) if attached else {}
        if not all(path in prompt for path in files):
            prompt += f"\n\nAttached: {', '.join(files)}"
        return Question(
            line,
            task_id,
            hashlib.sha256("\0".join([cells[place] for place in self._asked]).encode()).hexdigest()[:10],
            prompt,
            self._read["title"](cells) or " ".join(asked[: 2 * _TITLE_LENGTH].split())[:_TITLE_LENGTH],
            _tags(tags) if tags else (),
            entries,
            answer,
            files,
            self._read["output"](cells),
            _passages(self._read["retrieved"](cells)) if "retrieved" in self._columns.places else None,
        )

    def _all_checks(
        self, cells: list[str], prompt: str, choices: list[str]
    ) -> tuple[list[keys.Entry], str | None]:
        """The checks of the row's key, then those of the suite file."""
        more = list(self._row_checks.of(cells))
        checks = [validated(entry, f"the check {entry.get('id') or entry['type']}:") for entry in more]
        is_enough = any(check.earns_credit for check in checks)
        if self._has_keys and not (
            is_enough and not self._read["expected"](cells) and not self._settings.criterion
        ):
            entries, answer = self._checks(cells, prompt, choices)
            named = {"id": self._settings.check_id} if self._settings.check_id else {}
            return [entries[0] | named, *entries[1:], *more], answer
        if not is_enough and (more or not self._with_output):
            raise ValueError("no check of this row can earn credit")
        self._matches["no key"] += 1
        return more, None

    def _options(self, cells: list[str]) -> list[str]:
        places = self._columns.options
        return options.options_in([cells[place] for place in places]) if places else []

    @cached_property
    def _first_position(self) -> int | None:
        rows = self._columns.table.rows()
        return options.first_position((self._key(cells), self._options(cells)) for _, cells in rows)

    @cached_property
    def _short_truths(self) -> dict[str, str]:
        return keys.short_truths(self._read["expected"](cells) for _, cells in self._columns.table.rows())

    @cached_property
    def _usual_match(self) -> str | None:
        return keys.usual_match(self._read["expected"](cells) for _, cells in self._columns.table.rows())

    @cached_property
    def _longer_labels(self) -> dict[str, list[str]]:
        """For each key, the others that hold it. Empty unless the keys are labels from a small set."""
        counts: Counter[str] = Counter()
        for _, cells in self._columns.table.rows():
            counts[self._read["expected"](cells).casefold()] += 1
            if len(counts) > MAX_LABELS:
                return {}
        names = sorted(counts) if 3 * len(counts) <= 2 * counts.total() else []
        return {
            name: [other for other in names if other != name and f" {name} " in f" {other} "]
            for name in names
        }

    def _key(self, cells: list[str]) -> str:
        expected, pattern = self._cell("expected", cells), self._settings.expected_pattern
        if pattern:
            found = [each.group(1 if each.re.groups else 0) for each in compiled(pattern).finditer(expected)]
            if not found or not (expected := (found[-1] or "").strip()):
                raise ValueError("expected_pattern finds nothing in the expected cell")
        return expected

    def _checks(
        self, cells: list[str], prompt: str, choices: list[str]
    ) -> tuple[list[keys.Entry], str | None]:
        """The row's checks, and an answer that passes them where one is known."""
        settings, columns = self._settings, self._columns
        own = self._read["match"](cells)
        match: str | None = keys.match_named(own) if own else settings.match
        criterion = self._read["criterion"](cells)
        has_only_criteria = columns.places.get("expected", -1) == columns.places.get("criterion")
        if match == "judged" or (match is None and (settings.criterion or has_only_criteria)):
            self._matches["judged"] += 1
            return self._judged(cells, criterion, has_only_criteria)
        key = self._key(cells)
        if match in (None, "number") and (worked := _WORKED_SOLUTION.search(key)):
            key = worked[1]
            self._cut_keys += 1
        may_be_foreign = match is None or (self._is_promptfoo and not own)
        if may_be_foreign and (foreign := keys.foreign_check(key, is_promptfoo=self._is_promptfoo)):
            kind = foreign["type"].removeprefix("answer_")
            self._matches[kind] += 1
            return _valid([foreign]), foreign["value"] if kind in ("equals", "contains") else None
        is_literal = match in ("json", "matches", "formula")
        accepted = [key] if is_literal else keys.accepted_answers(key, prompt)
        if match == "number" and isinstance(numbers := options.listed_in(key), list):
            accepted = list(map(str, numbers)) or accepted
        if choices and match in (None, "choice"):
            self._matches["choice"] += 1
            # With options, a list is of those that must all be chosen.
            first = self._first_position if accepted[0].isdecimal() else None
            letters = "".join(sorted({options.key_letters(each, choices, first) for each in accepted}))
            return _valid([{"type": "answer_choice", "value": letters, "options": choices}]), letters
        self._with_alternatives += len(accepted) > 1
        found = [self._key_checks(each, match, prompt) for each in accepted]
        self._matches[found[0][0]] += 1
        entries = keys.any_of([entries for _, _, entries in found])
        # A match is implied only by a key that has just been parsed in that way.
        return entries if match is None else _valid(entries), None if match == "matches" else found[0][1]

    def _key_checks(self, key: str, match: str | None, prompt: str) -> tuple[str, str, list[keys.Entry]]:
        """The match for one accepted answer, that answer, and its checks."""
        if match in (None, "choice") and key.upper() in keys.SHORT_TRUTHS:
            key = self._short_truths.get(key.upper(), key)
        if match is None:
            key = _LATEX_TEXT.sub(r"\1", key)
            decimal_comma = self._columns.table.separator == ";"
            match = keys.implied_match(
                key, prompt, decimal_comma=decimal_comma, usual=lambda: self._usual_match
            )
        entries = keys.checks_for(key, match)
        # Among labels, "very positive" is another answer than "positive", though it holds the word.
        if match == "text" and (longer := self._longer_labels.get(key.casefold())):
            guard = {"type": "answer_not_contains", "value": longer, "ignore_case": True, "whole_word": True}
            entries.append(guard | {"id": "another label", "guard": True})
        if self._settings.tolerance and match in ("number", "json"):
            entries[0]["tolerance"] = self._settings.tolerance
        return match, key, entries

    def _judged(
        self, cells: list[str], criterion: str, has_only_criteria: bool
    ) -> tuple[list[keys.Entry], str | None]:
        settings, heading = self._settings, self._columns.expected_heading
        is_optional = criterion and not self._read["expected"](cells)
        key = "" if (has_only_criteria and criterion) or is_optional else self._key(cells)
        if settings.criterion and not all(cells[place] for place in self._columns.used_by("criterion")):
            raise ValueError("a cell that the criterion uses is empty")
        if not criterion:
            criterion = keys.criterion_for(key)
        elif key and not settings.criterion:
            criterion += f"\nThe reference answer: {key}"
        entry = {"type": "answer_judged", "value": criterion}
        if settings.scope != "answer":
            entry["scope"] = settings.scope
        # Under "expected", a judged cell is as likely to be a requirement as an answer.
        is_answer = key and (settings.criterion or _NAMES_AN_ANSWER.search(heading))
        return _valid([entry]), key if is_answer else None


def _as_prose(cell: str) -> str:
    """A list of chat messages or of passages becomes their texts."""
    found = options.listed_in(cell) if cell.startswith(('[{"', "[{'")) else None
    if not isinstance(found, list) or not all(isinstance(each, dict) and "role" in each for each in found):
        return cell
    if not all(each["role"] in ("system", "user") and isinstance(each.get("content"), str) for each in found):
        raise ValueError(
            "the prompt is a list of messages; only texts of the system and the user can be sent"
        )
    return "\n\n".join(each["content"] for each in found)


def _passages(cell: str) -> tuple[str, ...]:
    found = options.listed_in(cell)
    return tuple(filter(None, map(text_of, found if isinstance(found, list) else [cell])))


@lru_cache(maxsize=4096)
def _tags(cell: str) -> tuple[str, ...]:
    tags = (tag.strip(" []\"'") for tag in _TAG_SEPARATORS.split(cell))
    return tuple(dict.fromkeys(tag for tag in tags if tag))


def _valid(entries: list[keys.Entry]) -> list[keys.Entry]:
    for entry in entries:
        validated(entry)
    return entries


def validated(entry: keys.Entry, subject: str = "the expected") -> Check:
    model = CHECKS.find(entry["type"])
    try:
        return model.model_validate(entry)
    except ValidationError as error:
        raise ValueError(f"{subject} {next(explain(error, model))[1]}") from None
