"""Tables of questions as suites, read in place."""

import csv
import json
import zipfile
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

import agentgauge
from agentgauge.config.project import load_project
from agentgauge.model.errors import UsageError
from agentgauge.planning.data_suites import data_suites
from agentgauge.tasks.questions.keys import checks_for, implied_match
from agentgauge.tasks.questions.reader import validated
from agentgauge.tasks.suite import load_suite

HEADER = ["question", "answer", "tags"]
ROWS = [["Capital of France?", "Paris", "geo"], ["6 × 7?", 42, "sums"], ["Half of 1?", 0.5, "sums"]]


def write_csv(project, name, rows, **dialect):
    with project.write(name, "").open("w", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def write_workbook(project, name, merged="", code=0, **sheets):
    def cell(place, value):
        if isinstance(value, str) and not value.startswith("#"):
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f'<c r="{place}" s="1" t="{"e" if isinstance(value, str) else "n"}"><v>{value}</v></c>'

    with zipfile.ZipFile(project.write(name, ""), "w") as book:
        listed = "".join(f'<sheet name="{title}" sheetId="1" r:id="{title}"/>' for title in sheets)
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns="x" xmlns:r="r"><sheets>{listed}</sheets></workbook>'
        )
        own = f"<numFmts><numFmt numFmtId='164' formatCode={quoteattr(str(code))}/></numFmts>"
        styles = (
            f"<cellXfs><xf numFmtId='0'/><xf numFmtId='{code if isinstance(code, int) else 164}'/></cellXfs>"
        )
        book.writestr("xl/styles.xml", f"<styleSheet xmlns='x'>{own}{styles}</styleSheet>")
        link = '<Relationship Id="{0}" Type="{1}/worksheet" Target="worksheets/{0}.xml"/>'
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        links = "".join(link.format(title, kind) for title in sheets)
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root = f'<Relationship Id="b" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        for title, rows in sheets.items():
            data = "".join(
                f'<row r="{line}">'
                + "".join(
                    cell(f"{at}{line}", value) for at, value in zip("BCDEF", row, strict=False) if value
                )
                + "</row>"
                for line, row in enumerate(rows, 3)
            )
            merges = merged and f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>'
            book.writestr(
                f"xl/worksheets/{title}.xml",
                f"<worksheet xmlns='x'><sheetData>{data}</sheetData>{merges}</worksheet>",
            )


def write_jsonl(project, name, *entries):
    project.write(name, "".join(json.dumps(entry) + "\n" for entry in entries))


def tasks(project, name):
    return load_suite(name, project.root).tasks


def identity(project, name):
    return {task.id: (task.digest, task.tags) for task in tasks(project, name)}


def only(project, rows, **keys):
    """The prompt and the first check of a table's first row."""
    write_csv(project, "q.csv", rows)
    project.write("q.yaml", {"data": "q.csv", **keys})
    task = tasks(project, "q.yaml")[0]
    return task.prompts[0].text, task.checks[0].model_dump(mode="json", exclude_defaults=True)


def test_every_format_gives_the_same_tasks(project):
    write_csv(project, "q.csv", [HEADER, *ROWS])
    write_csv(project, "q.TSV", [["My quiz"], [], HEADER, *ROWS], delimiter="\t")
    write_jsonl(project, "q.jsonl", *(dict(zip(HEADER, row, strict=True)) for row in ROWS))
    rows = [HEADER, *ROWS[:2], ROWS[2][:2]]
    write_workbook(project, "q.xlsx", merged="D5:D6", Notes=[["Read me"]], Quiz=rows)
    entries = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    project.write("q.json", {"version": 1, "data": entries})
    write_jsonl(project, "lines.json", *entries)
    clean = identity(project, "q.csv")
    assert [tags for _, tags in clean.values()] == [("geo",), ("sums",), ("sums",)]
    assert [identity(project, name) for name in ("q.TSV", "q.jsonl", "q.xlsx", "q.json", "lines.json")] == [
        clean
    ] * 5


def test_a_parquet_file_gives_lists_of_answers_and_images(project):
    pyarrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    image = {"bytes": b"\x89PNG picture", "path": None}
    columns = {"question": ["Where?", "Who?"], "answers": [["Lisbon", "Lisboa"], []], "image": [image, None]}
    parquet.write_table(pyarrow.table(columns), project.root / "q.parquet")
    with pytest.raises(UsageError, match=r"q\.parquet: row 2: the expected cell holds no answer"):
        tasks(project, "q.parquet")
    parquet.write_table(pyarrow.table(columns).slice(0, 1), project.root / "q.parquet")
    project.shell_agent("grep -q picture attachment-1.png && echo Lisboa")
    assert project.trial("--suite", "q.parquet")["verdict"] == "pass"
    project.write("q.parquet", "question,answer")
    with pytest.raises(UsageError, match="not a readable Parquet file"):
        tasks(project, "q.parquet")


def test_attachments_are_the_fixtures_of_their_row_alone(project):
    project.write("set/in/a.txt", "11")
    project.write("set/b.txt", "22")
    write_csv(
        project,
        "set/q.csv",
        [["id", "question", "answer", "files"], ["a", "Q", 11, "in\\a.txt"], ["b", "Q", 22, "b.txt"]],
    )
    project.shell_agent("cat in/a.txt b.txt 2>/dev/null; true")
    baseline = project.run("--suite", "set/q.csv")
    assert baseline["summary"]["passed"] == 2
    project.cli("import", "csv", "set/q.csv", "--out", "tasks")
    assert (project.root / "tasks/a/fixtures/in/a.txt").read_text() == "11"
    assert (project.root / "tasks/a/prompt.txt").read_text().strip() == "Q\n\nAttached: in/a.txt"
    project.write("set/b.txt", "33")
    assert [trial["verdict"] for trial in project.run("--suite", "set/q.csv")["trials"]] == ["pass", "fail"]


@pytest.mark.parametrize(
    "text",
    [
        'question\tanswer\n"Hi" means what?\thello\nA 5" nail?\tshort\n',
        'question\tanswer\n"""Hi"" means what?"\thello\n"A 5"" nail?"\tshort\n',
    ],
)
def test_a_tsv_file_may_quote_its_cells_or_not(project, text):
    project.write("q.tsv", text)
    assert [task.prompts[0].text for task in tasks(project, "q.tsv")] == ['"Hi" means what?', 'A 5" nail?']


def test_stray_quotation_marks_do_not_join_the_rows_of_a_tsv_file(project):
    project.write("q.tsv", 'question\tanswer\n"Hi means?\thello\nAs long as 5"\tnail\n')
    assert [task.checks[0].value for task in tasks(project, "q.tsv")] == ["hello", "nail"]


@pytest.mark.parametrize(
    ("stored", "code", "key"),
    [
        (10 / 3, 2, "3.33"),
        (19.985, '"$"#,##0.00_);[Red]("$"#,##0.00)', "$19.99"),
        (-5, "[$€-407]#,##0", "-€5"),
        (5, "[$-409]0", "5"),
        (0.256, 9, "26%"),
        (-2.5, '0.0 "kg"', "-2.5 kg"),
        (1 / 3, 12, "1/3"),
        (2134, "00000", "02134"),
        (9.5 / 24, 20, "9:30"),
        (21.5 / 24, 18, "9:30 PM"),
        (1.5, "[h]:mm", "36:00"),
        (45366, "mmm\\ yyyy", "Mar 2024"),
        (45366.4, 14, "2024-03-15"),
        (45366.4, "m/d/yy", "2024-03-15"),
    ],
)
def test_a_workbooks_key_is_what_the_sheet_shows(project, stored, code, key):
    write_workbook(project, "q.xlsx", code=code, One=[HEADER[:2], ["Q", stored]])
    assert tasks(project, "q.xlsx")[0].reference_answer == key


def test_a_row_keeps_its_id_and_digest_until_it_is_edited(project):
    write_csv(project, "q.csv", [HEADER, *ROWS])
    before = identity(project, "q.csv")
    paris, product, half = before
    write_csv(project, "q.csv", [HEADER, ["New?", "yes"], ROWS[2], ["6 × 7?", 43, "sums"], ROWS[0], ROWS[0]])
    after = identity(project, "q.csv")
    assert (after[paris], after[half], after[f"{paris}-2"]) == (before[paris], before[half], before[paris])
    assert after[product] != before[product]


@pytest.mark.parametrize(
    ("key", "check"),
    [
        ("1,234", {"type": "answer_number", "value": "1234"}),
        ("6万", {"type": "answer_number", "value": "6万"}),
        ("3 + 4 = 7\n#### 7", {"type": "answer_number", "value": "7"}),
        ("007", {"type": "answer_text", "value": "007"}),
        ("cost: 5", {"type": "answer_text", "value": "cost: 5"}),
        ("(B)", {"type": "answer_choice", "value": "B"}),
        ("TRUE", {"type": "answer_choice", "value": "TRUE"}),
        ("15 Mar 2024", {"type": "answer_date", "value": "2024-03-15"}),
        ('{"a": 1}', {"type": "answer_json", "value": {"a": 1}}),
        ("icontains: air", {"type": "answer_contains", "value": ["air"], "ignore_case": True}),
    ],
)
def test_the_check_follows_from_the_key(project, key, check):
    assert only(project, [["question", "expected"], ["Q", key]])[1] == check


@pytest.mark.parametrize(
    "rows",
    [
        [["", "Question", "A", "B", "Answer"], [0, "Q", "tin", "oak", "B"]],
        [["题目", "选项A", "选项B", "选项C", "答案"], ["Q", "A. tin", "B. oak", "", "oak"]],
        [["question", "choices", "answer"], ["Q", "['tin', 'oak']", 1], ["R", '["a", "b"]', 0]],
        [["question", "option1", "option2", "answer"], ["Q", "tin", "oak", 2]],
        [["question", "options", "answer"], ["Q", "A) tin B) oak", "B. oak"]],
    ],
)
def test_options_reach_the_prompt(project, rows):
    check = {"type": "answer_choice", "value": "B", "options": ["tin", "oak"]}
    assert only(project, rows) == ("Q\nA. tin\nB. oak", check)


def test_a_letter_stands_for_yes_or_no_only_beside_its_opposite(project):
    assert only(project, [HEADER[:2], ["Q", "F"], ["R", "T"]])[1] == {"type": "answer_choice", "value": "no"}
    assert only(project, [HEADER[:2], ["Q", "Y"], ["R", "n"]])[1] == {"type": "answer_choice", "value": "yes"}
    assert only(project, [HEADER[:2], ["Nitrogen?", "N"], ["Tin?", "Sn"]])[1]["value"] == "N"


def test_the_notes_say_which_column_became_what(project):
    write_csv(
        project, "q.csv", [["Context", "Question", "Answer (model)", "Answer (gold)"], ["C", "Q", "1", "2"]]
    )
    listed = project.json("list", "--suite", "q.csv")
    assert listed["notes"] == [
        "Columns: context: 'Context'; prompt: 'Question'; expected: 'Answer (gold)'; "
        "not used: 'Answer (model)'",
        "Rows by match: number (1)",
    ]
    assert tasks(project, "q.csv")[0].prompts[0].text == "C\n\nQ"


def test_a_suite_file_says_how_to_read_the_data(project):
    entry = {"n": 7, "text": "Add {{n}} and {round}", "work": "x=1 x=1,200", "meta": {"level": "easy"}}
    write_jsonl(project, "data/q.jsonl", entry)
    keys = {
        "id": "sum-{{n}}",
        "prompt": "Solve: {{ Text }}",
        "expected": "{{work}}",
        "tags": "{{meta.level}}",
    }
    project.write("suites/q.yaml", {"data": "../data/q.jsonl", "expected_pattern": r"x=(\S+)", **keys})
    prompts = []

    def agent(call):
        prompts.append(call.prompt)
        return "1200"

    result = agentgauge.run(agent, project=project.root, suite="suites/q.yaml", tags="easy", tasks="sum-7")
    assert (prompts, result.summary.passed) == (["Solve: Add {{n}} and {round}"], 1)


def test_a_judged_row_gets_a_criterion_and_not_the_bare_key(project):
    rows = [["question", "answer"], ["Q", "3"]]
    assert only(project, rows, match="judged")[1]["value"].endswith("the answer must meet it.\nExpected: 3")
    check = only(project, rows, criterion="Agrees with: {{answer}}", scope="conversation")[1]
    assert check == {"type": "answer_judged", "value": "Agrees with: 3", "scope": "conversation"}
    assert only(project, [["question", "criterion"], ["Q", "Is polite."]])[1]["value"] == "Is polite."


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ([["question", "Answer (GPT-5)"], ["Q", "1"]], {}, "q.csv:1: no expected column"),
        ([["question", "answer", "is_correct"], ["Q", "1", "0"]], {}, "may hold a model's answers"),
        (
            [["question", "__expected"], ["Q", "javascript: true"]],
            {},
            "q.csv:2: 'javascript' is an assertion",
        ),
        ([["question", "__expected", "__expected2"], ["Q", "a", "b"]], {}, "would go unchecked"),
        ([["question", "answer"], ["When was it signed?", 45366]], {}, "may be a date"),
        ([["question", "answer"], ["Release date of version 2?", 45366]], {}, "may be a date"),
        ([["question", "answer"], ["Give the contract's last day.", 45366]], {}, "may be a date"),
        ([["question", "answer"], ["合同的到期日是？", 45366]], {}, "may be a date"),
        ([["question", "answer"], ["Q", "[1, 2]"]], {}, "the list may be"),
        ([["question", "answer"], ["Q", '{"answer": 1}']], {}, "or only wrap the key"),
        (
            [["question", "function", "answer"], ["Q", "[{}]", 1]],
            {},
            "'function' may hold part of the question",
        ),
        (
            [["given", "question", "answer"], ["Ann has 3 pears and buys 4.", "Q", 7]],
            {},
            "'given' may hold part",
        ),
        (
            [["question", "answer", "files"], ["Q", 1, "gone.txt"]],
            {},
            "q.csv:2: the attachment 'gone.txt' is no file",
        ),
        ([["question", "answer", "files"], ["Q", 1, "../home"]], {}, "within the table's folder"),
        ([["question", "answer", "files"], ["Q", 1, "q.csv"]], {}, "must be another file"),
        ([["question", "answer", "files"], ["Q", 1, ".env"]], {}, "is a hidden file"),
        ([["question", "A", "B", "answer"], ["Q", "x", "y", "C"]], {}, "not one of the row's options"),
        ([["question", "A", "B", "answer"], ["Q", "x", "y", "1"]], {}, "first option is 0 or 1"),
        (
            [["id", "question", "answer"], [1, "Q", "a"], [1, "R", "b"]],
            {},
            ":3: the id '1' is also that of line 2",
        ),
        ([HEADER, *ROWS], {"prompt": "{{questoin}}"}, "no column 'questoin' among"),
        ([HEADER, *ROWS], {"prompt": "question"}, r"q.yaml:3: prompt: names no column"),
        ([HEADER, *ROWS], {"expected_pattern": "#### (.+)"}, "q.csv:2: expected_pattern finds nothing"),
        ([HEADER, *ROWS], {"match": "number"}, "q.csv:2: .*'Paris' is not a number"),
        ([HEADER, *ROWS], {"data": "other.csv"}, "q.yaml:2: data: "),
    ],
)
def test_a_doubtful_table_is_refused(project, rows, keys, message):
    with pytest.raises(UsageError, match=message):
        only(project, rows, **keys)


def test_a_doubtful_workbook_is_refused(project):
    write_workbook(project, "q.xlsx", One=[HEADER, ["Q", "#REF!"]], Two=[HEADER, *ROWS])
    with pytest.raises(UsageError, match="'One', 'Two' each hold"):
        tasks(project, "q.xlsx")
    project.write("q.yaml", {"data": "q.xlsx", "sheet": "One"})
    with pytest.raises(UsageError, match=r"q\.xlsx:4: .* as #REF!"):
        tasks(project, "q.yaml")


def test_gate_audit_and_rescore_work_on_a_table(project):
    write_csv(project, "q.csv", [HEADER, *ROWS])
    options = {"project": project.root, "suite": "q.csv"}
    baseline = agentgauge.run("reference", repeat=5, **options)
    assert baseline.summary.passed == 15
    write_csv(project, "q.csv", [HEADER, *reversed(ROWS)])
    assert agentgauge.gate("reference", baseline=baseline, **options).decision == "pass"
    assert agentgauge.gate("noop", baseline=baseline, **options).decision == "regressed"
    probes = project.json("audit", "--suite", "q.csv", "--repeat", 1)["summary"]["by_probe"]
    assert probes["reference"]["clean"] == probes["mutated_reference"]["clean"] == 3
    write_csv(project, "q.csv", [HEADER, ["Capital of France?", "Lyon"], *ROWS[1:]])
    assert project.json("rescore", baseline.path)["summary"]["passed"] == 10


def test_no_declared_table_of_answers_can_be_read_by_an_agent(project):
    for name, header in {
        "a": "question,answer",
        "b": "input,expected",
        "c": "q,a",
    }.items():
        project.write(f"{name}/{name}.csv", f"{header}\nWhat is in {name}?,secret-{name}\n")
    project.write("a/older.csv", "question,answer\nWhat is in a?,secret-a\nDropped since?,secret\n")
    project.write("c.yaml", {"data": "c/c.csv", "prompt": "secret {{q}}", "expected": "{{a}}"})
    project.write("settings.yaml", {"data": "faq.csv", "top_k": 3, "index": "flat"})
    project.write("faq.csv", "question,answer\nWhen are you open?,public\n")
    script = f"cd {project.root}; cat */*.csv *.csv c.yaml; true"
    project.shell_agent(script, confinement={"read": ["."]})
    seen = project.trial("--suite", "a/a.csv")["dimensions"]["outcome"]["checks"][0]["actual"]
    assert seen.split() == ["question,answer", "When", "are", "you", "open?,public"]
    assert list(data_suites(load_project(project.root))) == [
        "a/a.csv",
        "a/older.csv",
        "b/b.csv",
        "c.yaml",
        "faq.csv",
    ]


@given(
    st.lists(
        st.sampled_from([*'0123456789.,-+/%eE{}":aAB是 $万', "yes", "Mar", "2024", "NaN", "1" * 40]),
        min_size=1,
    )
)
def test_a_key_always_fits_the_match_that_it_implies(pieces):
    key = "".join(pieces).strip() or "0"
    try:
        match = implied_match(key, "A. this B. that", decimal_comma=False, usual=lambda: None)
        entries = checks_for(key, match)
    except ValueError:
        reject()
    assert [validated(entry).type for entry in entries] == [entry["type"] for entry in entries]
