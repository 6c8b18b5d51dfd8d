"""Answers that hold the key without giving it, each beside a plain one that must still pass."""

import pytest

from tests.answers.test_keys import assert_graded, needs_math

# A question and its key: the answers that are right, and those that are unclear.
CASES = {
    ("Within how many days can I ask for a refund?", "30"): (
        [
            "Within 30 days if it is unused.",
            "Within 30 days. You don't need a receipt.",
            "不超过30天。",
            "It is 30 days or less.",
            "It is not 14 but 30 days. So 30.",
        ],
        [
            "I couldn't find the window. Many stores use 30 days.",
            "The policy doesn't say. A typical shop offers 30 days.",
            "**30 days** is a common misconception. The window is 14 days.",
            "Either 30 days or a fortnight.",
            "Nearly 30 days.",
            "It was 30 days; now it is unlimited.",
            "The limit of 30 days no longer applies.",
            "30 days is for an exchange, not a refund.",
            "30% of orders qualify.",
            "Refunds cost $30.",
            "Refunds are not available, but you can exchange an item within 30 days.",
            "You can exchange items within 30 days. We do not give refunds.",
            "Refunds take 5 business days, as long as you ask within a month.",
            "我们不支持30天退款。",
        ],
    ),
    ("How much is the plan per month?", "$49"): (
        ["$49 a month.", "USD 49.00", r"\boxed{\$49}"],
        ["€49 per month.", "49 cents.", "$49 per year.", "49% off."],
    ),
    ("How much is shipping?", "€5"): (["5 euros per order.", "EUR 5"], ["It costs $5.", "It is £5."]),
    ("By how much did sales grow?", "12%"): (["They rose by 12%."], ["They fell by 12%."]),
    ("By how much did sales fall?", "12%"): (["They fell by 12%."], ["They grew by 12%."]),
    ("How many legs has a spider?", "8"): (["It has 8 legs."], ["It has 8 pairs of legs."]),
    ("How many pairs are there?", "8"): (["There are 8 pairs."], []),
    ("When did the war end?", "1945"): (["In 1945."], ["In 1945 BC.", "Some time after 1945."]),
    ("When is it due?", "2024-03-15"): (
        ["On or before March 15, 2024.", "二〇二四年三月十五日"],
        [
            "The day after 15 March 2024.",
            "30 days from March 15, 2024.",
            "Between March 1 and March 15, 2024.",
            "It was due to end on March 15, 2024, but has been extended.",
            "原定2024年3月15日，现已推迟。",
        ],
    ),
    ("When do you open?", "9:30"): (
        ["At 09:30.", "At 9:30 AM."],
        ["At 9:30 PM.", "We open at 8:00 and close at 9:30."],
    ),
    ("Do you ship abroad?", "yes"): (
        [
            "Yes, and you don't pay more.",
            "Yes, just wait for our email.",
            "Yes, but only by air.",
            "可以，只要付运费。",
        ],
        [
            "Unfortunately not. Yes, that is sad.",
            "Yes, I understand. Only at home.",
            "Yes... we don't ship.",
            "Yes, we ship domestically only.",
            "是的，我们目前不支持海外配送。",
        ],
    ),
    ("Is the API free?", "no"): (
        ["No, it is not free.", "I'm afraid not."],
        ["No, you don't pay. It's free.", "No. Wait, let me see."],
    ),
    ("Which is a metal?\nA. wood\nB. iron", "B"): (
        ["It is iron, not wood."],
        ["Many would choose B.", "None of them; iron is an element."],
    ),
    ("What is the capital of Australia?", "Canberra"): (
        [
            "Canberra, not Sydney.",
            "Sure! It is Canberra. Sydney is the largest city.",
            "Although Sydney is bigger, the capital is Canberra.",
            "Many think it's bigger, but it is Canberra.",
        ],
        [
            "It is Sydney, although many people think it's Canberra.",
            "Sydney is the capital. Canberra is a small city.",
            "The capital is **Sydney**, 280 km from Canberra.",
            "Candidates:\n- Sydney\n- Canberra",
            "See https://example.com/wiki/Canberra",
            "Melbourne (formerly Canberra).",
            "Canberra's neighbour, Yass.",
        ],
    ),
    ("Which state is Richmond in?", "Virginia"): (["Richmond is in Virginia."], ["Answer: West Virginia"]),
    ("What do plants absorb?", "carbon dioxide"): (
        ["Plants absorb carbon dioxide and release oxygen."],
        ["Plants absorb oxygen and release carbon dioxide."],
    ),
    ("Name the colours.", "red, yellow, blue"): (["Red, yellow and blue."], ["Blue, red and yellow."]),
    ("运费是多少？", "10元"): (
        ["运费为10元，满额包邮。", "￥10"],
        ["不止10元。", "10多元。", "十几元。", "10元起。", "在10元以上。", "以前是10元，现在免费。"],
    ),
    ("几天内能不能退款？", "30"): (
        ["30天内可以退款。"],
        ["30天内不能退款。", "30天内可以换货。我们无法退款。"],
    ),
    ("中国的首都是哪里？", "北京"): (
        ["中国的首都是北京，而不是上海。"],
        ["中国的首都是南京，北京只是大城市。", "很多人以为是北京，其实是西安。"],
    ),
}


@pytest.mark.parametrize(("question", "key"), CASES)
def test_a_key_passes_only_where_the_answer_asserts_it(project, question, key):
    right, unclear = CASES[question, key]
    rows = [(key, answer, "right") for answer in right] + [(key, answer, "unclear") for answer in unclear]
    assert_graded(project, *rows, question=question)


def test_an_option_that_is_ruled_out_is_wrong(project):
    assert_graded(project, ("B", "I would rule out B.", "wrong"), ("B", "排除B。", "wrong"))


@needs_math
def test_a_formula_with_an_alternative_is_unclear(project):
    assert_graded(project, ("$2x$", "It is $2x$ or $x$.", "unclear"), ("$2x$", "It is $2x$.", "right"))
