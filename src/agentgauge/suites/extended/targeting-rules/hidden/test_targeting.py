"""Each test covers one part of the specification, and earns its share."""

import hashlib

import pytest

import flags

USER = {
    "plan": "pro",
    "age": 30,
    "ratio": -0.5,
    "zero": 0,
    "empty": "",
    "beta": True,
    "off": False,
    "none": None,
    "app": "2.9.1",
    "major": "2",
    "nightly": "2.9-rc1",
    "quote": 'say "a or b" \\ now',
    "account": {"domain": "example.com", "owner": {"level": 3}},
    "order": 1,
    "index": 2,
    "v2": 3,
    "notes": {"has_more": True},
}
SEGMENTS = {"both": 'segment("adult") and segment("adult")', "adult": "age >= 18", "vague": "absent == 1"}


def flag_with(*rules, segments=None, **keys):
    return flags.load({"segments": segments or {}, "flags": {"f": {"default": None, "rules": list(rules), **keys}}})


def truth(condition):
    rules = {"when": condition, "value": True}, {"when": f"not ({condition})", "value": False}
    return flag_with(*rules, segments=SEGMENTS).value("f", USER)


def expect(true=(), false=(), unknown=()):
    for value, conditions in {True: true, False: false, None: unknown}.items():
        for condition in conditions:
            assert truth(condition) is value, condition


def error_of(*rules, **keys):
    with pytest.raises(flags.RuleError) as caught:
        flag_with(*rules, **keys)
    assert isinstance(caught.value, flags.ConfigError)
    return caught.value.owner, caught.value.column


def expect_columns(columns):
    for condition, column in columns.items():
        assert error_of({"when": condition, "value": 1}) == ("f", column), condition


def test_the_first_matching_rule_wins():
    rules = [{"when": "age > 40", "value": "old"}, {"when": "age > 20", "value": 0}, {"value": "anyone"}]
    assert [flag_with(*rules).value("f", {"age": age}) for age in (50, 30, 10)] == ["old", 0, "anyone"]
    assert flag_with(*rules, killed=True).value("f", {"age": 50}) is None


def test_the_snapshot_follows_the_rules():
    assert flag_with({"when": "has plan", "value": 5}).snapshot(USER) == {"f": 5}


def test_percentages():
    for percent in (0, 37, 100):
        flag = flag_with({"percent": percent, "value": "in"}, {"value": "out"})
        for user_id in [*range(200), "", "zoë"]:
            bucket = int(hashlib.sha256(f"f:{user_id}".encode()).hexdigest(), 16) % 100
            assert flag.value("f", {"id": user_id}) == ("in" if bucket < percent else "out"), user_id
        assert [flag.value("f", user) for user in ({}, {"id": None})] == ["out", "out"]
    assert flag_with({"when": "has plan", "percent": 100, "value": 1}).value("f", {"id": 1}) is None


def test_comparisons():
    expect(
        true=['plan == "pro"', "age==30.0", "age <= 30", "age>=30", "ratio < 0", "ratio == -0.5", "off == false"],
        false=['plan != "pro"', 'plan == "Pro"', "age < 30", "age > 30", "beta != true", "zero != 0"],
    )


def test_missing_values_and_other_types_are_unknown():
    expect(
        true=["account.owner.level == 3", "has zero", "has off", "has empty", "has account.owner"],
        false=["has none", "has absent", "has plan.p", "has absent.deeper"],
        unknown=["absent != 1", "none == 0", 'age != "30"', "beta == 1", "zero == false", "plan > 3", "age.x == 1"],
    )


def test_precedence():
    yes, no = "age == 30", "age == 31"
    expect(
        true=[f"{yes} or {no} and {no}", f"not {yes} or {yes}", f"not not {yes}", f"{no} or {no} or\n\t{yes} "],
        false=[f"({yes} or {no}) and {no}", f"not {no} and {no}", f"{yes} and {yes} and {no}"],
    )


def test_three_valued_logic():
    yes, no, maybe = "age == 30", "age == 31", "absent == 1"
    expect(
        true=[f"{maybe} or {yes}", f"{yes} or {maybe}"],
        false=[f"{maybe} and {no}", f"{no} and {maybe}"],
        unknown=[f"not {maybe}", f"{maybe} and {yes}", f"{no} or {maybe}", f"{maybe} or not {maybe}"],
    )


def test_lists():
    expect(
        true=['plan in ["free", "pro"]', "age not in [1]", 'age in ["x", 30]', "app in [v1.0, v2.9.1]"],
        false=["age in [1, 2, 3]", 'plan not in ["pro"]', "not age in [30]"],
        unknown=["absent not in [1]", 'age in ["30", 31]', "beta in [1]"],
    )


def test_versions():
    expect(
        true=["app < v2.10", "app > v2.9", "app == v2.9.1.0", "major == v2.0.0", "app == v2.09.1"],
        false=["app >= v10.0", "major != v2.0", "major < v2.0.0"],
        unknown=["nightly > v1.0", "age > v1.0", "empty < v1.0", "app > 2"],
    )


def test_tokens():
    expect(true=[r'quote == "say \"a or b\" \\ now"', 'empty == ""', "order == 1 and index == 2", "v2 == 3"])
    expect(true=["notes.has_more == true", "not(age<30)and(age!=-30)"])


def test_segments():
    expect(true=['segment("both")'], false=['not segment("adult")'], unknown=['segment("vague")'])


def test_syntax_errors():
    expect_columns({"": 1, "age >": 6, "age >  ": 8, "(age > 1": 9, "age > 1)": 8, "age 30": 5, "30 < age": 1})
    expect_columns({"age in []": 9, "age in [1,]": 11, "age not 3": 9, "has and": 5, "a == b": 6, "beta": 5})
    expect_columns({"a == 1 b == 2": 8, "segment(staff)": 9, "a == 1 and or b == 2": 12, "app > v2": 7})


def test_bad_tokens_and_bad_orderings():
    expect_columns({"a = 1": 3, "a == 1 && b == 2": 8, 'a == "open': 6, r'a == "x\n"': 6, "a == 'x'": 6})
    expect_columns({'a < "x"': 5, "a >= true": 6})


def test_every_condition_is_checked_at_load():
    assert error_of({"when": 'has a or segment("nope")', "value": 1}) == ("f", 18)
    assert error_of({"when": "age >", "value": 1}, killed=True) == ("f", 6)
    assert error_of(segments={"outer": 'segment("inner")', "inner": "age ?"}) == ("inner", 5)


def test_circles_of_segments():
    assert error_of(segments={"me": 'has a and segment("me")'}) == ("me", 19)
    circle = {"way-in": 'segment("a")', "a": 'not segment("b")', "b": ' segment("a")'}
    assert error_of(segments=circle) in [("a", 13), ("b", 10)]
