import datetime
import json
from fractions import Fraction

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from agentgauge.answers import NoClearAnswer
from agentgauge.answers.choices import grade_choice
from agentgauge.answers.dates import grade_date, parse_date
from agentgauge.answers.embedded_json import given_json
from agentgauge.answers.free_text import grade_text
from agentgauge.answers.grading import Result
from agentgauge.answers.numbers import grade_number, parse_quantity
from agentgauge.answers.numerals import parse_number
from agentgauge.answers.typography import fold
from agentgauge.answers.yes_no import grade_yes_no

seeded = settings(derandomize=True, deadline=None, max_examples=100, phases=[Phase.generate])


def read(reader, *arguments):
    try:
        return reader(*arguments)
    except NoClearAnswer:
        return None


def number(answer, key, question=""):
    return grade_number(answer, parse_quantity(key), question).result


def misread(grade, cases, other_keys):
    """Each text must pass with its own key, and with no other. Those under None pass with none."""
    passes = {
        (right, text): {key for key in {*cases, *other_keys} - {None} if grade(text, key) is Result.RIGHT}
        for right, texts in cases.items()
        for text in texts
    }
    return {text: keys for (right, text), keys in passes.items() if keys != {right} - {None}}


NUMBERS = {
    "31250": [
        r"\boxed{31{,}250}",
        r"\boxed{31\,250}",
        "It is 31\u202f250.",
        r"$31,\!250$",
        "３１２５０",
        "三万一千二百五十",
    ],
    "-75": [
        r"\boxed{-\$75}",
        "It is \u201375 degrees.",
        "$-75",
        "零下75度",
        "negative 75",
        "x = - 75",
        "答案是-75。",
    ],
    "2.72": [r"$e\approx2.72$", "二点七二", "2.720", "272e-2", r"2.72 \text{ cm}^2", "It is 2.72 m²."],
    "2/5": [
        r"\boxed{\dfrac{2}{5}}",
        "The chance is 2/5",
        "五分之二",
        "two fifths",
        r"\frac25",
        "2/5 or 0.4",
        "⅖",
    ],
    "9/2": ["It takes 4½ hours", "4 1/2", r"4\frac{1}{2}", "four and a half", "4个半小时"],
    "60000": [
        "约6万元",
        "$60k",
        "60 thousand",
        r"6 \times 10^{4}",
        "6×10⁴",
        "sixty thousand",
        "六万",
        "0.06 million",
        "It costs $0.06M.",
        "陆万元整",
        "60'000",
    ],
    "12500": ["1万2千5", "1.25万", "一万二千五", "twelve thousand five hundred", "1万2500"],
    "500000": ["half a million"],
    "305": ["三百零五", "three hundred and five", "答：一共有305个。"],
    "3": ["3千克", "3个百分点", "一共有三个苹果。", "He has three left.", "百分之三", "3%"],
    "1": ["One.", "The answer is one.", "一个"],
    "42": [
        "6 * 7 = 42",
        "Answer: 42. That is 6 rows of 7.",
        "**Answer:** 42 jars\n\nEach of the 6 rows holds 7.",
        "The answer is 42 because 6 rows hold 7 each.",
        "The answer is 6 * 7 = 42.",
        "There are 42 jars (6 rows of 7).",
        "It is 42, not 41.",
        "42\n\nEach of the 6 rows holds 7.",
        "There are **42 jars** in the crate. It has 6 rows of 7.",
        "The answer is 40. Wait, I miscounted: the answer is 42.",
        "<think>The answer is 40.</think>42",
        "Answer: 6 rows are in the crate. Each has 7 jars. So it holds 42.",
        "#### 1. Rows\nThere are 6.\n#### 42",
        "Final answer: the crate holds 42 jars.\nAsk again within 5 minutes.",
        "It holds 42 jars[1].",
        '{"answer": 42, "confidence": 0.9}',
        "<answer>42</answer> 7",
        "答案是42，因为每行7个。",
        "The total is 42.\n\nConfidence: 95%",
        "It is 42 days as of 2024.",
        "It is 42, according to GPT-4.",
        "42 jars. See https://example.com/page/123",
    ],
    None: [
        "",
        "I have no idea, and no one does.",
        "十分抱歉，这是一个难题。",
        "41 or 42",
        "It is 42. Let me know if you have 1 more question!",
        "共6行，42个",
        "It takes 42 minutes, or 0.7 hours.",
        "It rose from 40 to 42.",
        "So there are 42 jars.\nCheck: 42 / 7 = 6",
        "**Step 1:** count 6 rows.\n**Step 2:** So there are **42** jars in 6 rows.",
        "The answer is 41 or 42.",
        "The answer is 42 jars, or maybe 41 jars.",
        "The answer is 41. The answer is 42.",
        r"\boxed{41} or \boxed{42}",
        r"\boxed{41, 42}",
        "between 41 and 42",
        "41-42",
        "41到42个",
        "可能是41，也可能是42",
        "40, 41, 42",
        "三四个",
        "It is not 42.",
        "It is 40 + 2",
        r"\boxed{2\sqrt{3}}",
        r"\boxed{\frac{\pi}{2}}",
        "2^10",
        "At 10:30",
        "On 2024-03-15",
        "1/0",
        "<think>It is 42",
        "I cannot determine this from the 3 facts.",
    ],
}


def test_a_number_passes_only_where_it_is_the_answer():
    assert not misread(number, NUMBERS, ["2", "6", "7", "10", "40", "41"])


FRAMES = st.sampled_from(
    [
        "{}",
        "For Q3 it is {}.",
        "7 + 1 = 8, so the answer is **{}**.",
        r"Step 2 gives $\boxed{{{}}}$ in 9 s",
        "第2步得{}元。",
    ]
)


@seeded
@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from(["", ".5", ".25", ".007"]),
    st.sampled_from(["", ",", "{,}", r"\,", "\u202f", "\u00a0"]),
    st.sampled_from(["-", "−", "–", "－", r"-\$", "负"]),
    st.sampled_from(
        [("", 1), (" million", 10**6), ("万", 10**4), ("亿", 10**8), ("e3", 1000), (r"\times10^{-2}", "0.01")]
    ),
    FRAMES,
)
def test_any_notation_gives_the_same_number(whole, decimals, separator, minus, scale, frame):
    written = (minus if whole < 0 else "") + f"{abs(whole):,}".replace(",", separator) + decimals + scale[0]
    value = Fraction(f"{whole}{decimals}") * Fraction(scale[1])
    assert parse_number(written).value == value
    assert number(frame.format(written), str(value)) is Result.RIGHT
    assert number(frame.format(written), str(value + 1)) is not Result.RIGHT


@seeded
@given(
    st.integers(1, 999),
    st.integers(1, 999),
    st.sampled_from(["{}/{}", r"\frac{{{}}}{{{}}}", "{1}分之{0}"]),
    FRAMES,
)
def test_a_fraction_is_never_one_of_its_parts(top, bottom, spelling, frame):
    answer, value = frame.format(spelling.format(top, bottom)), Fraction(top, bottom)
    assert {key for key in (value, top, bottom) if number(answer, str(key)) is Result.RIGHT} == {value}


LETTERS = {
    "C": [
        "C",
        "c",
        "(C)",
        "Ｃ。",
        "C. nylon",
        "C、nylon",
        "Answer: **C**",
        "**Answer:** (c)",
        r"$\boxed{\text{C}}$",
        "The answer is C. A square has four sides.",
        "The answer is C, as I worked out.",
        "The answer is C, not A or B.",
        "The correct option is:\n\nC) nylon",
        "A. granite: a rock\nB. copper: a metal\nC. nylon: man-made\n\nSo the answer is C.",
        "A is a rock and B a metal.\n\nC",
        "C\n\nExplanation:\nA. granite is a rock\nB. copper is a metal",
        "A is wrong. B is wrong. C is correct.",
        "I would choose option C.",
        "The answer is B. Wait, B is a metal. The answer is C.",
        "答案是C。B项错误。",
        "答案：C，B项错误",
        "A项错误，B项错误，故选C。",
        "不选A，应选C",
        "【答案】C\n【解析】A是岩石。",
        "选项C正确。",
        "这道题的正确答案为 **C. nylon**",
        "nylon",
        "Ans. (C)",
        "Final: C",
        "It is made of nylon.",
        "The answer is nylon, since copper is a metal.",
    ],
    "A": [
        "A",
        "The answer is A because it is hard.",
        "A granite",
        "Answer: A. granite\n\nB. copper is a metal.",
    ],
    "AC": ["A, C", "答案是AC", "The answers are A and C.", "答案：A、C。"],
    "ABCD": ["A B C D", "ABCD", "答案是A、B、C、D"],
    None: [
        "",
        "I cannot see options A, B, C or D. Please send them.",
        "I cannot see option B.",
        "请提供选项A、B、C、D的内容。",
        "A or C",
        "Between A and C, I prefer C.",
        "A. granite ❌\nB. copper ❌\nC. nylon ✅\nD. birch ❌",
        "A. granite - wrong\nB. copper - wrong\nC. nylon - correct",
        "I think it's C because B conducts.",
        "The answer is A or C.",
        "答案是A或C",
        "The answer is A. The answer is B.",
        "A. granite\nB. copper\nC. nylon\nD. birch",
        "D. birch C. nylon B. copper A. granite",
        "Answer: A. granite B. copper C. nylon D. birch",
        "A\nB\nC\nD",
        "The answer is not C.",
        "C is wrong.",
        "A. granite - wrong\nB. copper - wrong",
        "It is not nylon.",
        "copper or nylon",
        "A good question!",
        "The answer is E.",
    ],
}


def test_a_choice_is_the_letter_chosen():
    options = ["granite", "copper", "nylon", "birch"]
    assert not misread(lambda text, key: grade_choice(text, key, options).result, LETTERS, "BD")
    cases = {"C": ["Vitamin C."], "I": ["Answer: I"], None: ["I do not know"]}
    assert not misread(lambda text, key: grade_choice(text, key).result, cases, "")


@seeded
@given(
    st.permutations("ABCD"),
    st.sampled_from(["{}", "({})", "**{}**", r"\boxed{{{}}}", "选项{}"]),
    st.sampled_from(
        ["The answer is {0}. {1} is wrong.", "{1} is wrong, so I choose {0}", "排除{1}，答案为{0}。"]
    ),
)
def test_a_mentioned_letter_never_counts(letters, style, frame):
    answer = frame.format(style.format(letters[0]), letters[1])
    assert [grade_choice(answer, key).result for key in letters[:2]] == [Result.RIGHT, Result.WRONG]


def test_yes_and_no_do_not_hang_on_punctuation():
    cases = {
        "yes": [
            "Yes",
            "yes it is",
            "Yes 7 is prime",
            "I think yes.",
            "Y",
            "√",
            "可以",
            "**Yes**, no doubt.",
            "The answer is yes.",
            "True.",
            "是的我们支持",
            "对。",
            "It is prime. So, yes.",
        ],
        "no": [
            "No it isn't",
            "No—it isn't",
            "No Paris is in France",
            "That is not true.",
            "不可以。",
            "No - never",
            "Is it? No.",
            "不是",
            "答案：否",
            "这个说法是错误的。",
            "The statement is false.",
        ],
        None: [
            "No idea. Yes?",
            "Yes and no.",
            "No Results Found",
            "Yes/No",
            "Yes. No.",
            "Nobody knows",
            "No one knows",
            "是否如此",
            "对于这个问题",
            "对不起",
        ],
    }
    assert not misread(lambda text, key: grade_yes_no(text, key).result, cases, "")


@seeded
@given(
    st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%d", "%Y/%-m/%-d", "%-d %b %Y", "%d-%b-%y", "%A, %B %-d, %Y", "%Y年%-m月%-d日", "%F 00:00:00"]
    ),
)
def test_any_spelling_gives_the_same_date(date, spelling):
    written = date.strftime(spelling)
    assert parse_date(written) == date
    assert grade_date(f"It was on {written}, I think.", date).result is Result.RIGHT
    assert grade_date(written, date + datetime.timedelta(400)).result is Result.WRONG


def test_a_doubtful_date_is_none():
    assert [parse_date(text) for text in ("3/5/2024", "2024-02-30", "by 15 Mar 2024")] == [None] * 3


@seeded
@given(
    st.dictionaries(
        st.text('a é中"\\\n{', max_size=5),
        st.lists(st.text('a{}[]"\\`', max_size=5) | st.integers(), max_size=2),
        min_size=1,
    ),
    st.sampled_from(["@", "```json\n@\n```", r"In [0, 1) and \boxed{9}: @ See [1].", "<think>{}</think>@"]),
)
def test_json_is_found_whatever_surrounds_it(value, frame):
    assert given_json(frame.replace("@", json.dumps(value))) == value


@pytest.mark.parametrize(
    "text", ["", '{"a": 1} or {"a": 2}', '{"a": 1, "a": 2}', '{"b": {"a": 1},}', '[{"a": 1}', "[" * 9999]
)
def test_unclear_json_is_no_answer(text):
    assert read(given_json, text) is None


def test_typography_is_folded_but_not_meaning():
    same = [
        ("San\u00a0Jose", "San Jose"),
        ("Jose\u0301", "José"),
        ("won’t", "won't"),
        ("7 天，35％", "7天,35%"),
        ("**a** b", "a b"),
    ]
    assert [pair for pair in same if fold(pair[0]) != fold(pair[1])] == []
    assert [
        pair
        for pair in [("10²", "102"), ("4½", "41/2"), ("2**3**4", "234")]
        if fold(pair[0]) == fold(pair[1])
    ] == []


@seeded
@given(
    st.lists(
        st.sampled_from(
            [*"019AC.,-/^%(){}\n 一十万点负半", "分之", "answer is ", r"\boxed{", "**", " or ", "one ", "yes"]
        )
    ).map("".join)
)
def test_no_text_passes_with_two_keys(text):
    for first, second in (
        (number(text, "9"), number(text, "10")),
        (grade_choice(text, "A", ["1", "", "one"]).result, grade_choice(text, "C", ["1", "", "one"]).result),
        (grade_yes_no(text, "yes").result, grade_yes_no(text, "no").result),
    ):
        assert {first, second} != {Result.RIGHT}
    if text.strip():
        assert grade_text("Lisbon", text).result is not Result.RIGHT
