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
            "A refund within 30 days, no questions asked.",
            "It is 30 days or less.",
            "**30 days** for refunds, and 14 days for exchanges.",
            "It costs $7.50, and you have 30 days.",
            "The fee is $30.\nAnswer: 30",
            "It is not 14 but 30 days. So 30.",
        ],
        [
            "I couldn't find the window. Many stores use 30 days.",
            "The policy doesn't say. A typical shop offers 30 days.",
            "**30 days** is a common misconception. The window is 14 days.",
            "Either 30 days or a fortnight.",
            "Nearly 30 days.",
            "**30 days** for exchanges, and 14 days for refunds.",
            "It was 30 days; now it is unlimited.",
            "The limit of 30 days no longer applies.",
            "30 days is for an exchange, not a refund.",
            "30% of orders qualify.",
            "Refunds cost $30.",
            "There is no 30-day limit.",
            "No refunds, even within 30 days.",
            "You must wait at least 30 days.",
            "Refunds are unavailable; exchanges are possible within 30 days.",
            "30天退款政策已取消。",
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
    ("In what year did they land?", "1969"): (
        ["They landed on July 20, 1969, with Apollo 11."],
        ["It began in 1969, and they landed 3 years later.", "In 1969-72.", "In 1969, or in 70."],
    ),
    ("How long is the flight, in minutes?", "90"): (
        ["90 minutes.", "90"],
        ["90 hours.", "1 hour 30 minutes.", "An hour and a half."],
    ),
    ("What is the fare?", "¥500"): (["500日元", "500元"], ["€500"]),
    ("What does it cost?", "$12.50"): (["12.50 dollars."], ["12 dollars and 50 cents."]),
    ("Refunds take 21 days. Exchanges take 90 days. How many days does a refund take?", "21"): (
        ["It is 21 days for a refund, and 90 days for an exchange."],
        [
            "It is 21 days for an exchange, and 90 days for a refund.",
            "It is 90 days for an exchange, and 21 days for a refund.",
            "It is 21 days for a refund, and sometimes 90 days.",
            "It is 21 days for a refund, and 90 days for an exchange or a refund.",
            "Refunds and exchanges take 21 and 90 days.",
        ],
    ),
    ("It was placed on 2023-05-09 and delivered on 2023-05-22. When was it placed?", "2023-05-09"): (
        ["It was placed on May 9, 2023, and delivered on May 22, 2023."],
        ["It was delivered on May 9, 2023, and placed on May 22, 2023.", "2023-05-09 and 2023-05-22."],
    ),
    ("How many legs does a spider have?", "8"): ([], ["It has 8 legs. So, a spider has 4 pairs of legs."]),
    ("When is it due?", "2024-03-15"): (
        ["On or before March 15, 2024.", "二〇二四年三月十五日"],
        [
            "The day after 15 March 2024.",
            "30 days from March 15, 2024.",
            "Between March 1 and March 15, 2024.",
            "It was due to end on March 15, 2024, but has been extended.",
            "原定2024年3月15日，现已推迟。",
            "2024年3月15日之后",
            "20240315",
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
            "We do ship abroad.",
            "We ship abroad. It takes a week.",
        ],
        [
            "Unfortunately not. Yes, that is sad.",
            "Yes, I understand. Only at home.",
            "Yes... we don't ship.",
            "Do you ship abroad?",
            "We ship abroad? Let me look.",
            "We shipped abroad.",
            "We ship abroad. That is not true any more.",
            "We will ship abroad next year.",
            "I can't say when it arrives, but we deliver to Japan.",
            "Yes, we ship domestically only.",
            "是的，我们目前不支持海外配送。",
        ],
    ),
    ("Is the API free?", "no"): (
        ["No, it is not free.", "I'm afraid not.", "The API isn't free."],
        [
            "No, you don't pay. It's free.",
            "No. Wait, let me see.",
            "No, I can't say.",
            "No, it isn't only paid.",
            "The API is not free of bugs.",
        ],
    ),
    ("Which is a metal?\nA. wood\nB. iron", "B"): (
        ["It is iron, not wood."],
        ["Many would choose B.", "None of them; iron is an element.", "The second one.", "Irons."],
    ),
    ("What is the capital of Australia?", "Canberra"): (
        [
            "Canberra, not Sydney.",
            "Canberra, ACT.",
            "Well, Canberra, obviously.",
            "It is Canberra and it lies inland.",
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
            "Sydney, Melbourne, Canberra, Perth",
            "It is Canberra and Sydney.",
            "Answer: Canberra/Sydney",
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
        ["中国的首都是南京，北京只是大城市。", "很多人以为是北京，其实是西安。", "上海、北京、广州"],
    ),
}


@pytest.mark.parametrize(("question", "key"), CASES)
def test_a_key_passes_only_where_the_answer_asserts_it(project, question, key):
    right, unclear = CASES[question, key]
    rows = [(key, answer, "right") for answer in right] + [(key, answer, "unclear") for answer in unclear]
    assert_graded(project, *rows, question=question)


def test_an_option_that_is_ruled_out_is_wrong(project):
    assert_graded(project, ("B", "I would rule out B.", "wrong"), ("B", "排除B。", "wrong"))


def test_the_question_restated_with_another_answer_is_wrong(project):
    working = "6 + 6 = 12. 12 + 6 = 18. So, Ivy has 18 stamps."
    assert_graded(project, ("12", working, "wrong"), question="Ivy has 6 stamps and gets 6. How many stamps?")
    assert_graded(project, ("yes", "You can't pay in cash.", "wrong"), question="Can I pay in cash?")


@needs_math
def test_a_formula_to_be_rewritten_does_not_pass_in_another_unfinished_form(project):
    rows = [("6 + 2x", "right"), ("2x + 6 (by distributing).", "right"), ("2x plus 6", "right")]
    rows += [(r"In \boxed{}: 2x + 6", "right"), ("2 * (x + 3)", "unclear"), (r"\boxed{2(3+x)}", "unclear")]
    assert_graded(project, *(("2x+6", *row) for row in rows), question="Expand 2(x+3).")
    rows = [("2 times the square root of 3", "right"), (r"\boxed{\sqrt{12}}", "unclear")]
    assert_graded(
        project, *((r"2\sqrt{3}", *row) for row in rows), question="Simplify the square root of 12."
    )


@needs_math
def test_a_formula_with_an_alternative_is_unclear(project):
    assert_graded(project, ("$2x$", "It is $2x$ or $x$.", "unclear"), ("$2x$", "It is $2x$.", "right"))
