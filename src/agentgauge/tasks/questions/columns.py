"""Which column of a table of questions is what."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agentgauge.answers import LETTERS
from agentgauge.model.errors import UsageError
from agentgauge.support.documents import invalid
from agentgauge.support.output import listed
from agentgauge.tasks.questions.suite_file import SuiteFile, columns_in, renderer
from agentgauge.tasks.tables import Column, peek_header, plain_heading, read_table

_CRITERIA = "criterion,criteria,rubric,评分标准,评判标准,判定标准"
_OUTPUT = "output,actual output,model output,输出,实际输出,模型输出"
_ANY_ANSWER = "answer,answers,答案,回答"
_HEADINGS = {
    "id": ["id,task id,case id,test id,question id,用例编号,用例id,任务id", "编号", "no,number,case,序号"],
    "prompt": [
        "prompt,question,问题,提示词,提问,用户问题,测试问题",
        "instruction,problem,题干",
        "input,query,user input,输入,用户输入,题目",
    ],
    "expected": [
        "expected,expected answer,预期答案,期望答案,expected output,expected result,expected response,"
        "预期结果,期望结果,预期输出,期望输出,预期回答,期望回答,预期回复,期望回复,预期,期望",
        "reference answer,correct answer,ground truth,ground truths,gold,gold answer,golden answer,ideal,"
        "ideal answer,answer key,true answer,final answer,accepted answers,correct option,target,"
        "标准答案,参考答案,正确答案,正确选项",
        _ANY_ANSWER,
        _CRITERIA,
    ],
    "criterion": [_CRITERIA],
    "match": ["match,match type,匹配方式,判定方式"],
    "files": ["files,attachments,attachment,附件", "images,image,图片", "file name"],
    "title": ["title,标题,用例名称"],
    "tags": ["tags,tag,标签", "category,分类,类别", "subject,topic,学科"],
}
_CONTEXT = re.compile(
    r"(?:contexts?|passages?|paragraph|article|body|story|document|background|system|systemprompt|input|"
    r"上下文|背景|背景信息|材料|文章|原文|参考资料|系统提示词|输入)[0-9]?"
)
_ALL_OPTIONS = re.compile("options|choices|选项|备选项")
_OPTION = re.compile(r"(?:option|choice|opt?|answer|选项)?([a-j])(?:选?项)?|(?:option|choice|选项)([0-9])")
# Parts of a question that cannot simply be put before it.
_PART_OF_A_QUESTION = re.compile("functions?|tools|table|schema|startercode|premise|hypothesis|history|表格")
_ANNOTATION = re.compile(
    r".*(?:note|comment|remark|descri|explan|reason|rational|solution|source|title|name|purpose|goal|output|"
    r"response|answer|cot|备注|说明|描述|解析|来源|目的|测试点|前置|步骤|回答).*"
)
_SENTENCE = re.compile(r"(?s)(?:\S+\s){4}.*[.!]|.{10,}。")
_SAMPLED_ROWS = 50
# A remark that makes "Answer (…)" what some model said.
_MODEL_OUTPUT = re.compile(
    r"(?i)^\W*(?:answers?|答案|回答) ?[(（](?!required|gold|correct|expected|reference|ground|human|true|key|"
    r"text|number|letter|[a-j]-[a-j]\)|必填|标准|正确|参考|预期|人工)"
)
# Beside one of these, a column that is only called "answer" may well hold what was graded.
_SIGN_OF_GRADING = re.compile(
    r"(?!.*(?:url|link|source|explanation))(?:.*(?:gold|truth|correct|expected|reference|标准|正确|预期|期望).*"
    r"|label|model|modelname|pass|passed|verdict|latency.*|模型|模型名称|是否通过|耗时.*)"
)


PARTS = (*_HEADINGS, "output", "retrieved")


class Columns:
    """A table of questions, and the part that each of its columns plays."""

    def __init__(
        self, path: Path, keys: SuiteFile, named: Mapping[str, str], with_output: bool = False
    ) -> None:
        """`named` has the headings that the user gave. `with_output` is for a table with answers."""
        self._templates = templates = keys.templates
        wanted = {
            name: _usual_column(name, keys) for name in _HEADINGS if name not in templates or name == "tags"
        }
        if with_output:
            wanted |= _recorded_columns(keys)
        wanted |= {name: Column([[heading]], required=True, exact=True) for name, heading in named.items()}
        for heading in (heading for template in templates.values() for heading in columns_in(template)):
            wanted[f"{{{{{heading}}}}}"] = Column([[heading]], required=True, exact=True)
        self.table = read_table(path, wanted, keys.encoding, keys.sheet)
        self.headings = self.table.header.cells
        self.places = {name: place for name, place in self.table.places.items() if "{" not in name}
        if self.places.get("retrieved") in self.used_by("checks"):  # a reference, not what was retrieved
            del self.places["retrieved"]
        if "files" in self.places and not self._names_attachments(self.places["files"]):
            del self.places["files"]
        self._roles = {place: name for name, place in self.places.items()}
        self._roles = dict.fromkeys(self.used_by("checks"), "checks") | self._roles
        self._roles |= {
            place: name for name in reversed(templates) if name != "checks" for place in self.used_by(name)
        }
        self._plain = list(map(plain_heading, self.headings))
        self.options = self._option_columns()
        self.context = [
            place
            for place, heading in enumerate(self._plain)
            if _CONTEXT.fullmatch(heading) and place not in self._roles and "prompt" not in keys.templates
        ]
        self._roles = (
            dict.fromkeys(self.options, "options") | dict.fromkeys(self.context, "context") | self._roles
        )
        if "expected" not in named:
            self._refuse_doubtful_key()
        if "prompt" not in named and "prompt" not in templates and not with_output:
            self._refuse_half_a_question()

    def _sample(self, place: int) -> list[str]:
        """The first cells of a column that are not empty."""
        cells = (cells[place] for _, cells in self.table.rows() if cells[place])
        return list(itertools.islice(cells, _SAMPLED_ROWS))

    def _names_attachments(self, place: int) -> bool:
        """ "File name" may only say where a question came from. Then no such file lies beside the table."""
        if plain_heading(self.headings[place]) != "filename":
            return True
        return any(os.path.isfile(self.table.path.parent / cell) for cell in self._sample(place))

    def _refuse_half_a_question(self) -> None:
        """An unused column is in doubt by its heading, or if it has sentences and precedes the key."""
        for place, heading in enumerate(self._plain):
            if place in self._roles or not heading:
                continue
            is_named = _PART_OF_A_QUESTION.fullmatch(heading)
            if is_named or (place < self.places.get("expected", 0) and not _ANNOTATION.fullmatch(heading)):
                cells = self._sample(place)
                doubtful = sum(bool(is_named or _SENTENCE.fullmatch(cell[-2000:])) for cell in cells)
                if 2 * doubtful > len(cells):
                    part, asked = (
                        f"{{{{{self.headings[each]}}}}}" for each in (place, self.places["prompt"])
                    )
                    raise self._problem(
                        f"{self.headings[place]!r} may hold part of the question, and would not be sent. "
                        f'In a suite file, write prompt: "{part} {asked}", '
                        f'or prompt: "{asked}" to leave it out'
                    )

    def place_of(self, heading: str) -> int:
        return self.table.places[f"{{{{{heading}}}}}"]

    def used_by(self, name: str) -> list[int]:
        """The columns that a template names."""
        return list(map(self.place_of, columns_in(self._templates.get(name, ""))))

    @cached_property
    def asked(self) -> list[int]:
        """The columns that the question itself is made of."""
        return self.used_by("prompt") or [self.places["prompt"]]

    @property
    def expected_heading(self) -> str:
        template = self._templates.get("expected")
        if template:
            return " ".join(columns_in(template))
        return self.headings[self.places["expected"]] if "expected" in self.places else ""

    def reader(self, name: str) -> Callable[[list[str]], str]:
        """A function that gives that part of a row, by its template, else from its column."""
        place = self.places.get(name)
        if template := self._templates.get(name):
            render = renderer(template, self.place_of)
            return render if place is None else lambda cells: f"{render(cells)},{cells[place]}"
        return (lambda cells: "") if place is None else lambda cells: cells[place]

    def _option_columns(self) -> list[int]:
        """One for each of A, B and so on, or a single one that lists them."""
        labelled = [
            (found[1] or found[2], place)
            for place, heading in enumerate(self._plain)
            if (found := _OPTION.fullmatch(heading)) and self._roles.get(place, "prompt") == "prompt"
        ]
        labels = "".join(label for label, _ in sorted(labelled))
        if len(labels) > 1 and any(
            run.startswith(labels) for run in (LETTERS.lower(), "0123456789", "123456789")
        ):
            return [place for _, place in sorted(labelled)]
        if labels.startswith(("aa", "ab")):
            names = listed([self.headings[place] for _, place in labelled], len(LETTERS))
            raise self._problem(f"the option columns {names} do not run from A without a gap; rename some")
        return [place for place, heading in enumerate(self._plain) if _ALL_OPTIONS.fullmatch(heading)][:1]

    def _refuse_doubtful_key(self) -> None:
        if (place := self.places.get("expected")) is None:
            return
        others = [index for index in range(len(self.headings)) if index not in self._roles]
        if more := [
            self.headings[index] for index in others if self.headings[index].startswith("__expected")
        ]:
            raise self._problem(f"only one expected column is read, so {listed(more)} would go unchecked")
        if self._plain[place] in _ANY_ANSWER.split(","):
            for index in others:
                if _SIGN_OF_GRADING.fullmatch(self._plain[index]):
                    cause = f"beside {self.headings[index]!r}, {self.headings[place]!r} may hold"
                    raise self._problem(f"{cause} a model's answers and not the key. {_advice('expected')}")

    def _problem(self, cause: str) -> Exception:
        return invalid(self.table.path, self.table.header.line or 1, cause)

    def describe(self) -> str:
        """Which column became what."""
        by_role: dict[str, list[str]] = {}
        for place, heading in enumerate(self.headings):
            if heading:
                by_role.setdefault(self._roles.get(place, "not used"), []).append(heading)
        roles = sorted(by_role, key=lambda role: role == "not used")
        return "Columns: " + "; ".join(f"{role}: {listed(by_role[role], len(LETTERS))}" for role in roles)


class Header(NamedTuple):
    headings: tuple[str, ...]
    names_a_key: bool  # by a heading such as "expected", and not merely "answer"


def peek(path: Path) -> Header | None:
    """The header of a table of questions, read from the file's start. None for any other file."""
    keys = SuiteFile(data=path.name)
    wanted = {name: _usual_column(name, keys) for name in ("prompt", "expected")}
    for encoding in ("utf-8", "gbk"):
        with contextlib.suppress(UsageError):
            if cells := peek_header(path, wanted, encoding):
                heading = plain_heading(cells[wanted["expected"].places(cells)[0]])
                return Header(tuple(cells), heading not in (*_ANY_ANSWER.split(","), "target"))
            break
    return None


def _advice(name: str) -> str:
    return f'Name it in a suite file, as {name}: "{{{{heading}}}}", or import with --{name}-column'


def names_an_output(heading: str) -> bool:
    return bool(Column([_OUTPUT.split(",")]).places([heading]))


def _recorded_columns(keys: SuiteFile) -> dict[str, Column]:
    wanted = {
        "retrieved": Column(
            [["retrieved contexts", "retrieved context", "retrieval context"], ["contexts", "context"]]
        )
    }
    if not keys.expected:
        wanted["expected"] = replace(_usual_column("expected", keys), required=False)
    if not keys.output:
        advice = 'Name it in a suite file, as output: "{{heading}}"'
        wanted["output"] = Column([_OUTPUT.split(",")], required=True, advice=advice)
    return wanted


def _usual_column(name: str, keys: SuiteFile) -> Column:
    groups: Sequence[Sequence[str]] = [group.split(",") for group in _HEADINGS[name]]
    return Column(
        groups,
        required=name == "prompt" or (name == "expected" and not (keys.criterion or keys.checks)),
        advice=_advice(name) if name in ("id", "prompt", "expected") else "",
        never=_MODEL_OUTPUT if name == "expected" else None,
    )
