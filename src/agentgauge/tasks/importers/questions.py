"""One task for each row of a spreadsheet of questions and expected answers."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.validation import explain
from agentgauge.support.output import nearest
from agentgauge.support.plugins import CHECKS
from agentgauge.tasks.importers.drafts import TaskDraft
from agentgauge.tasks.importers.sheets import Column, Row, Sheet, read_sheet
from agentgauge.tasks.suite import id_problem

MATCHES = {
    "contains": "包含",
    "equals": "等于",
    "number": "数字",
    "matches": "正则",
    "judged": "评审",
}
_HEADINGS = {
    "id": ["id,task id,case id,test id,用例编号,用例id,任务id", "编号", "no,number,case,序号"],
    "prompt": [
        "prompt,question,问题,提示词,提问,用户问题,测试问题",
        "input,query,user input,输入,用户输入,题目",
    ],
    "expected": [
        "expected,expected answer,预期答案,期望答案,expected output,expected result,expected response,"
        "预期结果,期望结果,预期输出,期望输出,预期回答,期望回答,预期回复,期望回复,预期,期望",
        "reference answer,correct answer,ground truth,target,标准答案,参考答案,正确答案",
        "answer,答案,回答",
    ],
    "match": ["match,match type,匹配方式,判定方式"],
    "title": ["title,标题,用例名称"],
    "tags": ["tags,tag,标签", "category,分类,类别"],
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]+)?")
_DAMAGED = re.compile(r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|#{2,})|[0-9]\.[0-9]+E\+[0-9]{2}")
_DATE = re.compile(r"([12][0-9]{3})[-/年](0?[1-9]|1[0-2])[-/月](0?[1-9]|[12][0-9]|3[01])日?")
_LOCAL_DATE = re.compile(r"[0-3]?[0-9][/.][0-3]?[0-9][/.][12][0-9]{3}")
_LOCAL_NUMBER = re.compile(r"-?[0-9.]+,[0-9]+|-?[1-9][0-9]{0,2}\.[0-9]{3}")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_VERDICTS = {"yes", "no", "true", "false", "是", "否", "对", "错"}
_SHOWN_PROBLEMS = 20


def read_questions(
    path: Path,
    *,
    match: str | None = None,
    headings: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
) -> list[TaskDraft]:
    """`headings` names the columns whose headings are not the usual ones."""
    columns = {
        name: Column([group.split(",") for group in groups], required=name in ("prompt", "expected"))
        for name, groups in _HEADINGS.items()
    }
    columns |= {name: Column([[heading]], required=True) for name, heading in (headings or {}).items()}
    sheet = read_sheet(path, columns, encoding)
    drafts, lines, problems = [], dict[str, int](), []
    for number, row in enumerate(sheet.rows, 1):
        try:
            draft = _draft(row, number, sheet, match, path)
            if (first := lines.setdefault(draft.folder_name.casefold(), row.line)) != row.line:
                raise ValueError(f"the id {draft.id!r} would share a folder with that of line {first}")
            drafts.append(draft)
        except ValueError as error:
            problems.append(Problem(path, row.line, str(error)))
    if len(problems) > _SHOWN_PROBLEMS:
        problems[_SHOWN_PROBLEMS:] = [
            Problem(path, None, f"and {len(problems) - _SHOWN_PROBLEMS} more problems")
        ]
    if problems or not drafts:
        raise InvalidFileError(problems or [Problem(path, None, "there are no rows under the header")])
    return drafts


def _draft(row: Row, number: int, sheet: Sheet, match: str | None, source: Path) -> TaskDraft:
    cells = {"id": f"row-{number}", **row.cells}
    if row.problem:
        raise ValueError(row.problem)
    for name in ("id", "prompt", "expected"):
        if not cells[name]:
            raise ValueError(f"the {name} cell is empty")
        if _DAMAGED.fullmatch(cells[name]):
            raise ValueError(
                f"the spreadsheet saved the {name} cell as {cells[name]}; format it as text, and save again"
            )
    task_id = " ".join(cells["id"].split())
    if cause := id_problem(task_id):
        raise ValueError(cause)
    expected, match = cells["expected"], _match(cells.get("match")) or match
    local = _LOCAL_DATE.fullmatch(expected) or (sheet.separator == ";" and _LOCAL_NUMBER.fullmatch(expected))
    if local and match is None:
        advice = "write 1234.5 or 2024-01-31, or pass --match contains to take it as written"
        raise ValueError(f"{expected} reads differently from country to country; {advice}")
    checks = _checks(expected, match or "contains")
    for check in checks:
        model = CHECKS.find(check["type"])
        try:
            model.model_validate(check)
        except ValidationError as error:
            raise ValueError(f"the expected {next(explain(error, model))[1]}") from None
    tags = [tag.strip() for tag in re.split("[,;，；、|\n]", cells.get("tags", "")) if tag.strip()]
    return TaskDraft(
        id=task_id,
        prompt=cells["prompt"],
        checks=checks,
        keys={"title": cells.get("title") or " ".join(cells["prompt"].split())[:60], "tags": tags},
        source=source,
        # A pattern or a criterion is not itself an answer.
        files={} if match in ("matches", "judged") else {"solution/answer.txt": f"{expected}\n".encode()},
    )


def _match(cell: str | None) -> str | None:
    names = {spelling: name for name, chinese in MATCHES.items() for spelling in (name, chinese)}
    if cell and cell.lower() not in names:
        raise ValueError(f"unknown way to match {cell!r}; {nearest(cell, names)}")
    return names[cell.lower()] if cell else None


def _checks(expected: str, match: str) -> list[dict[str, Any]]:
    check: dict[str, Any] = {"type": f"answer_{match}", "value": expected}
    number = expected.replace(",", "") if _NUMBER.fullmatch(expected) else None
    if match == "number":
        return [check | {"value": number or expected}]
    if match != "contains":
        return [check | {"ignore_case": True} if match == "equals" else check]
    if number:
        return [{"type": "answer_number", "value": number, "pick": "any"}]
    # A spreadsheet respells a date as it pleases.
    if date := _DATE.fullmatch(expected):
        return [{"type": "answer_matches", "value": _date_pattern(*map(int, date.groups()))}]
    # Such a word turns up in answers that say the opposite, so it has to come first.
    if expected.lower() in _VERDICTS:
        end = r"\s*(?:$|[^\pL\s]|\n)" if expected.isascii() else r"(?:$|\PL|的)"
        return [{"type": "answer_matches", "value": rf"(?i)^\PL*{expected.lower()}{end}"}]
    # The choice A is not the article a.
    checks = [check | {"whole_word": True, "ignore_case": len(expected) > 1}]
    # 支持 is also found in 不支持.
    if re.fullmatch("[一-鿿]+", expected):
        denials = [denial + expected for denial in ("不", "不是", "没有", "未", "非")]
        checks.append({"type": "answer_not_contains", "value": denials, "guard": True})
    return checks


def _date_pattern(year: int, month: int, day: int) -> str:
    name, ordinal = rf"{_MONTHS[month - 1]}[a-z]*\.?", f"0?{day}(?:st|nd|rd|th)?"
    in_digits = f"{year} ?[-/.年] ?0?{month} ?[-/.月] ?0?{day}"
    return rf"(?i)(?:^|\D)(?:{in_digits}|{name} {ordinal},? {year}|{ordinal} (?:of )?{name},? {year})(?:$|\D)"
