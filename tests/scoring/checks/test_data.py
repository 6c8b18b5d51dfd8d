import itertools
import json

from hypothesis import given
from hypothesis import strategies as st

from agentgauge.scoring.checks.compare import CompareOptions
from tests.scoring.checks.cases import Case, verify

ROWS = [{"name": "A, B", "total": 1, "code": "007"}, {"name": "C", "total": 2.5, "code": None}]
SCHEMA = {
    "type": "object",
    "required": ["id"],
    "properties": {"id": {"$ref": "#/$defs/id"}, "mail": {"format": "email"}},
    "$defs": {"id": {"type": "string", "pattern": "^(a+)+$"}},
}
ALIASES = "a: &a [1, 1]\n" + "".join(
    f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in itertools.pairwise("abcdefghij")
)


def case(result, kind, value, text, says="", **keys):
    return Case(result, {"type": kind, "path": "out", "value": value, **keys}, {"out": text}, says)


def test_documents(project):
    results = verify(
        project,
        {
            "json": case("pass", "json_equals", {"a": 1, "b": [None]}, '\ufeff{"b": [null],\r\n"a": 1.0}\n'),
            "json-exact": case("fail", "json_equals", {"a": 1}, '{"a": 1.0}', exact=True),
            "json-key-order": case(
                "fail", "json_equals", {"a": 1, "b": 2}, '{"b": 2, "a": 1}', "order", exact=True
            ),
            "json-true": case("fail", "json_equals", {"a": 1}, '{"a": true}', "$.a is true, not 1"),
            "json-sign": case("fail", "json_equals", 1, "-1"),
            "json-text": case("fail", "json_equals", 1, '"1"'),
            "json-big": case("fail", "json_equals", 2**63, str(2**63 + 1)),
            "json-at-tolerance": case(
                "pass", "json_equals", 41.5, '{"t": 41.51}', query="$.t", tolerance=0.01
            ),
            "json-past-tolerance": case(
                "fail", "json_equals", 41.5, '{"t": 41.52}', query="$.t", tolerance=0.01
            ),
            "json-null-is-not-absent": case("fail", "json_equals", None, "{}", "nothing at", query="$.t"),
            "json-matches": case(
                "pass", "json_equals", [2, 1], '[{"n": 1}, {"n": 2}]', query="$[*].n", ignore_order=True
            ),
            "json-in-a-string": case("fail", "json_equals", 1, json.dumps('{"t": 1}'), query="$.t"),
            "json-chinese-key": case("pass", "json_equals", 1, '{"总计": 1}', query="$.总计"),
            "json-extra": case("fail", "json_equals", {}, '{"a": 1}', "should not have 'a'"),
            "json-extra-allowed": case("pass", "json_equals", {}, '{"a": 1}', ignore_extra=True),
            "json-cut": case("fail", "json_equals", {}, '{"a": ', "not valid JSON"),
            "json-nan": case("fail", "json_equals", 1, "NaN", "not valid JSON", tolerance=1),
            "json-overflow": case("fail", "json_equals", 1, "1e999", tolerance=1),
            "json-key-twice": case("fail", "json_equals", {"a": 1}, '{"a": 2, "a": 1}', "twice"),
            "json-deep": case("fail", "json_equals", [], "[" * 100_000, "not valid JSON"),
            "json-surrogate": case("fail", "json_equals", "a", '"\\ud800"'),
            "schema": case("pass", "json_schema", SCHEMA, '{"id": "aa"}'),
            "schema-pattern": case(
                "fail", "json_schema", SCHEMA, json.dumps({"id": "a" * 99 + "!"}), "at $.id"
            ),
            "schema-format": case("fail", "json_schema", SCHEMA, '{"id": "a", "mail": "x"}', "email"),
            "schema-malformed": case("fail", "json_schema", SCHEMA, "", "not valid JSON"),
            "yaml": case("pass", "yaml_equals", {"c": "no", "80": "2024-01-02"}, "80: 2024-01-02\nc: no\n"),
            "yaml-differs": case("fail", "yaml_equals", True, "a: 1", query="$.a"),
            "yaml-malformed": case("fail", "yaml_equals", {}, "a: [", "not valid YAML"),
            "yaml-code": case("fail", "yaml_equals", {}, "!!python/name:os.system", "not valid YAML"),
            "yaml-bad-tag": case("fail", "yaml_equals", {}, "a: !!bool maybe", "not valid YAML"),
            "yaml-aliases": case("fail", "yaml_equals", {}, ALIASES, "values"),
            "toml": case(
                "pass",
                "toml_equals",
                {"v": 1, "d": "2024-01-02"},
                "[t]\nd = 2024-01-02\nv = 1.0",
                query="$.t",
            ),
            "toml-differs": case("fail", "toml_equals", {"v": 1}, "v = 10"),
            "toml-malformed": case("fail", "toml_equals", {}, "v = ", "not valid TOML"),
        },
    )
    assert '- "a": 1\n+ "a": true' in results["json-true"]["diff"]


def database(
    result,
    query,
    value,
    says="",
    sql="create table t(n, s); insert into t values (1, 'a'), (2.0, 'b')",
    **keys,
):
    script = f'"$PYTHON" -c "import sqlite3; sqlite3.connect(\'a.db\').executescript(\\"{sql}\\")"'
    check = {"type": "sqlite_query", "path": "a.db", "query": query, "value": value, **keys}
    return Case(result, check, says=says, script=script)


def test_tables(project):
    endless = "create view t as with recursive c(n) as (select 1 union all select n from c) select n from c"
    counting = {"type": "sqlite_query", "path": "a.db", "query": "select count(*) from t", "value": 0}
    verify(
        project,
        {
            "csv": case(
                "pass", "csv_equals", ROWS, '\ufeff"total",code,name\r\n1.0,007,"A, B"\r\n2.50,,"C"\r\n\r\n'
            ),
            "csv-code": case(
                "fail", "csv_equals", ROWS, 'name,total,code\n"A, B",1,7\nC,2.5,\n', "rows[0].code"
            ),
            "csv-true": case("fail", "csv_equals", [{"a": 1}], "a\ntrue\n"),
            "csv-row-order": case("fail", "csv_equals", ROWS, 'name,total,code\nC,2.5,\n"A, B",1,007\n'),
            "csv-any-order": case(
                "pass",
                "csv_equals",
                [{"a": 1}, {"a": 2}],
                "a;b\n2;x\n1;y",
                delimiter=";",
                ignore_order=True,
                ignore_extra=True,
            ),
            "csv-exact": case("fail", "csv_equals", [{"a": 1}], "a\n1.0", exact=True),
            "csv-ragged": case(
                "fail", "csv_equals", ROWS, "name,total,code\nA, B,1,007\n", "4 cells in row 2"
            ),
            "csv-open-quote": case("fail", "csv_equals", [{"a": "b"}], 'a\n"b', "not valid CSV"),
            "csv-empty": case("fail", "csv_equals", [], "", "is empty"),
            "sql-objects": database("pass", "select * from t", [{"s": "a", "n": 1}, {"s": "b", "n": 2}]),
            "sql-lists": database("pass", "select * from t", [[2, "b"], [1, "a"]], ignore_order=True),
            "sql-column": database("pass", "select s from t", ["a", "b"]),
            "sql-cell": database("pass", "select sum(n) from t;", 3),
            "sql-first-cell-is-not-all": database("fail", "select n from t", 1),
            "sql-no-table": database("fail", "select * from u", [], "no such table"),
            "sql-endless": database(
                "fail", "select count(*) from t", 1, "did not end", endless, timeout_sec=0.3
            ),
            "sql-missing": Case("fail", counting, says="does not exist"),
            "sql-not-a-database": Case("fail", counting, {"a.db": "text " * 100}, "not a database"),
        },
    )


leaves = st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([0.5, "1", "a"])
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@given(values, values)
def test_data_is_equal_just_when_its_plain_json_is(a, b):
    assert CompareOptions().difference(a, a) is None
    assert (CompareOptions().difference(a, b) is None) == (
        json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)
    )


pairs = st.lists(
    st.fixed_dictionaries({"a": st.integers(0, 3), "b": st.integers(0, 3)}), min_size=4, max_size=4
)


@given(pairs, pairs, st.sampled_from([0, 1]))
def test_any_order_means_that_some_order_fits(expected, actual, tolerance):
    ordered = CompareOptions(tolerance=tolerance)
    fits = any(ordered.difference(expected, list(order)) is None for order in itertools.permutations(actual))
    assert (
        CompareOptions(tolerance=tolerance, ignore_order=True).difference(expected, actual) is None
    ) == fits
