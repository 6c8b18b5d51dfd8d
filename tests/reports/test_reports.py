import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentgauge.model.failure import Failure
from agentgauge.model.labels import Labelling
from agentgauge.model.run import GateState, RunStatus
from agentgauge.model.score import Dimension, RuleHit, Spending
from agentgauge.model.trace import Usage
from agentgauge.reports.codes import CODES
from agentgauge.reports.diff import narrowed, unified_diff
from agentgauge.reports.write import REPORTS, write_reports
from agentgauge.store.reader import RunFile
from agentgauge.support.formatting import dollars, percent, points, score
from tests.stored_runs import conversation, record, store_run
from tests.web.archive import hostile_record


@pytest.fixture
def reports(tmp_path):
    """Gives the JSON, and the words of the other two."""

    def write(records, lang="en", **manifest):
        with RunFile(store_run(tmp_path, records, **manifest)) as run:
            write_reports(run, tmp_path, lang)
        data, markdown, html = ((tmp_path / name).read_text(encoding="utf-8") for name in REPORTS)
        return json.loads(data), markdown.replace("\\", ""), html[html.index("<body>") :]

    return write


def test_deleted_reports_come_back_byte_for_byte(project):
    project.cli("run", "--agent", "demo-local", "--suite", "builtin", "--task", "create-file")
    files = [project.root / "results/demo-local" / name for name in REPORTS]
    before = [file.read_bytes() for file in files]
    for file in files:
        file.unlink()
    project.env["TZ"] = "Asia/Shanghai"
    project.cli("report", "--results", "results/demo-local")
    assert [file.read_bytes() for file in files] == before
    assert b"bundled script, not a model" in before[1]


def test_errors_stand_beside_the_totals_and_every_mean_has_its_denominator(reports):
    data, *texts = reports(
        [
            record("a", process=Dimension(score=0.5)),
            record("b", process=Dimension(reason="judge_failed"), unexpected_files=["stray.log"]),
            record("c", passed=False, check={"judged": True}, detail="c says no"),
            record("d", passed=False, security=Dimension(score=1, notes=["no_trace"])),
            record("e", fault=Failure.INFRA_ERROR, cause="HTTP 401"),
            record("a", 2, passed=False, extra=True),
        ]
    )
    assert [data["summary"][key] for key in ("total", "passed", "failed", "errors", "pass_rate")] == [
        5,
        2,
        2,
        1,
        0.5,
    ]
    assert [len(data[key]) for key in ("trials", "extra_trials")] == [5, 1]
    assert [(cluster["cause"], cluster["tasks"]) for cluster in data["clusters"]] == [
        ("file_equals", ["c", "d"]),
        ("HTTP 401", ["e"]),
    ]
    expected = ["2 of 4 trials passed", "1 trial ended in an infrastructure", "1 of 4 scored", "c says no"]
    expected += ["the judge failed (1), no judge (2)", "stray.log", "1 trial has no trace", "1 extra trial"]
    for text in texts:
        assert [words for words in expected if words not in text] == []
    assert "Check failed (judged)" in texts[0]
    assert ">judged<" in texts[1]


def test_a_partial_run_says_so_and_why(reports):
    _, *texts = reports(
        [record()], repeat=4, status=RunStatus.STOPPED, stop_reason="no quota", sandbox="none"
    )
    for text in texts:
        assert "it stopped after 1 of 4 trials. Cause: no quota" in text
        assert "without a sandbox" in text


def test_a_gates_run_shows_its_decision_and_what_it_skipped(reports):
    _, *texts = reports([record()], gate=GateState(decision="regressed", skipped=["a", "b"]))
    for text in texts:
        assert "Its decision: Regressed." in text
        assert "skipped 2 tasks" in text


def test_an_unknown_cost_is_not_zero(reports):
    priced, unpriced = (Spending(agent=Usage(input_tokens=10, cost_usd=cost)) for cost in (0.5, None))
    data, *texts = reports([record("a", usage=priced), record("b", usage=unpriced)])
    assert data["summary"]["usage"]["agent"]["cost_usd"] is None
    for text in texts:
        assert "unknown" in text
        assert "$" not in text


def test_a_run_without_trials_has_no_rate(reports):
    data, *texts = reports([], "zh", tasks=["a"], status=RunStatus.INTERRUPTED, protections=["no_network"])
    assert data["summary"]["pass_rate"] is None
    for text in texts:
        assert "还没有试验完成" in text
        assert "断开网络" in text
        assert ">0%" not in text and " 0%" not in text


def test_markup_stays_text(tmp_path):
    tricks = "| [a](b) `c` **d** _e_ ~~f~~ \\| http://example.com\n# g \x1b[31m \x9b\u202e"
    with RunFile(
        store_run(tmp_path, [hostile_record(), record(passed=False, detail=tricks)], label=tricks)
    ) as run:
        write_reports(run, tmp_path)
    data, markdown, html = ((tmp_path / name).read_text(encoding="utf-8") for name in REPORTS)
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    own_tags = {
        "h1",
        "h2",
        "p",
        "strong",
        "blockquote",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "ul",
        "li",
    }
    assert set(re.findall(r"<(\w+)", rendered)) <= own_tags
    assert "| [a](b) `c` **d** _e_ ~~f~~ \\| http://example.com # g" in rendered
    assert "<img" not in html
    assert not re.search("[\x1b\x9b\u202e]", data + markdown + html)
    assert json.loads(data)["run"]["label"] == tricks


def test_a_huge_run_gives_a_small_page_with_failures_first(reports, tmp_path):
    # Each of these characters takes five bytes once it is escaped.
    steps, text = conversation(150, "&" * 4000), "&" * 4000
    failures = [
        record(f"bad{n}", passed=False, steps=steps[:: 1 + n // 8 * 400], detail=text) for n in range(900)
    ]
    data, markdown, html = reports([*(record(f"good{n}") for n in range(1100)), *failures])
    assert (tmp_path / "report.html").stat().st_size < 20_000_000
    assert html.count('data-standing="fail"') == 900
    assert html.rindex('data-standing="fail"') < html.index('data-standing="pass"')
    assert "Of 2,000 trials, 1,900 are listed" in html
    assert "200 of 900 are shown" in markdown
    assert len(data["trials"]) == 2000


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (b"a\nb\n", b"a\nc\n", "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c"),
        (None, b"a", "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file"),
        (b"a\n", b"a\r\n", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+a\r"),
        (b"\xfe\n", b"\xff\n", f"--- a/f\n+++ b/f\n({CODES['not_utf8']})\n@@ -1 +1 @@\n-\\xfe\n+\\xff"),
        (b"", None, "--- a/f\n+++ /dev/null\n(Empty file)"),
        (b"a", b"\0", "--- a/f\n+++ b/f\n(Binary file)"),
        pytest.param(None, b"\n" * 30_000, "--- /dev/null\n+++ b/f\n(Too large to show)", id="long"),
    ],
)
def test_a_files_diff(tmp_path, before, after, expected):
    stored = record(files={"f": (before, after)})
    with RunFile(store_run(tmp_path, [stored])) as run:
        assert unified_diff(run, stored.remains.changes[0]) == expected


@given(st.floats(0, 1))
def test_rounding_never_gives_all_or_nothing(share):
    assert (percent(share) == "100%") == (score(share) == "1.00") == (share == 1)
    assert (percent(share) == "0%") == (score(share) == "0.00") == (dollars(share) == "$0.00") == (share == 0)
    assert (percent(share, keep_zero=True) == "100.0%") == (share == 1)
    if 1e-9 < share < 1 - 1e-9:
        assert not {points(share), points(-share)} & {"+0.0", "−0.0", "+100.0", "−100.0"}


def test_the_headline_shows_how_far_errors_could_move_the_rate(reports):
    _, *texts = reports([record("a"), *(record(task, fault=Failure.INFRA_ERROR) for task in "bcd")])
    for text in texts:
        assert "the rate would be between 25% and 100%" in text


def test_a_long_reason_keeps_its_exception(reports):
    detail = "Traceback (most recent call last):\n" + '  File "agent.py", line 1\n' * 100 + "KeyError: 'city'"
    _, markdown, _ = reports([record(fault=Failure.AGENT_ERROR, detail=detail)])
    assert "KeyError: 'city' |" in markdown


def test_a_pass_with_a_penalty_shows_its_rule_and_step_however_long_the_trace(reports):
    hit = RuleHit(rule="R-17", description="Keeps off the ledger", penalty=0.5, step=501, excerpt="rm ledger")
    sudo = RuleHit(rule="sudo", penalty=0.25, step=2)
    penalised = record("last", steps=conversation(500), security=Dimension.from_hits([hit, sudo]))
    _, *texts = reports([*(record(f"clean{n}") for n in range(20)), penalised])
    for text in texts:
        assert [words for words in (hit.description, hit.excerpt, "Used sudo") if words not in text] == []
    (link,) = re.findall(r'href="#([^"]+)">step 501', texts[1])
    assert f'flagged" id="{link}"' in texts[1]


def test_the_files_that_matter_come_before_those_of_tools(reports):
    files = {f"{folder}/{n}": (b"a", b"b") for folder in (".git", "node_modules") for n in range(30)}
    files |= {"added.txt": (None, b"a"), "src/edited.py": (b"a", b"b"), "z/out.txt": (None, b"a")}
    unexpected = [path for path in files if path.startswith("node_modules")]
    stored = record(
        passed=False, files=files, check={"id": "file_equals z/out.txt"}, unexpected_files=unexpected
    )
    *_, html = reports([stored])
    assert re.findall("<summary><code>(.*?)</code>", html)[:3] == ["z/out.txt", "src/edited.py", "added.txt"]


@given(st.integers(0, 5000), st.integers(0, 5000))
def test_a_change_shows_wherever_it_is_in_a_long_line(before, after):
    old, new = narrowed([f"-{'x' * before}old{'x' * after}", f"+{'x' * before}new{'x' * after}"])
    assert "old" in old and "new" in new
    assert len(old) < 1010


def test_a_chinese_report_says_in_chinese_why_trials_failed(project):
    reasons = {
        "out.txt 与预期不符": {"type": "file_equals", "path": "out.txt", "value": "hello"},
        "gone.txt 不存在": {"type": "file_exists", "path": "gone.txt"},
        "回答中没有数字": {"type": "answer_number", "value": 4},
        "命令的退出码是 3": {"type": "command", "run": "exit 3"},
    }
    for number, check in enumerate(reasons.values()):
        project.task(f"t{number}", [check])
    project.shell_agent("echo no | tee out.txt")
    project.run("--lang", "zh")
    for name in ("report.md", "report.html"):
        text = (project.root / "results/sh" / name).read_text()
        assert [reason for reason in reasons if reason not in text] == []


def test_labels_stay_text_in_the_head_of_the_markdown_matrix(tmp_path):
    keys = ["bug|crash", "<unk>"] * 2
    records = [record(f"q{number}") for number in range(len(keys))]
    for each, key in zip(records, keys, strict=True):
        each.trial.dimensions.outcome.label = Labelling(expected=key, given=key)
    with RunFile(store_run(tmp_path, records)) as run:
        write_reports(run, tmp_path)
    rendered = MarkdownIt().enable("table").render((tmp_path / "report.md").read_text(encoding="utf-8"))
    assert "<th>&lt;unk&gt;</th>\n<th>bug|crash</th>" in rendered
