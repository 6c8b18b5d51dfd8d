import copy
import json
import sqlite3

from hypothesis import given
from hypothesis import strategies as st

from agentgauge.model.tools import StateChange
from agentgauge.reports.databases import row_changes
from agentgauge.support.states import applied
from agentgauge.trial.tools.sandboxed.changes import changes, snapshot

values = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, "", "a"]),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=20,
)


def found(before, after):
    return [StateChange(**change) for change in changes(snapshot(before), after, [])]


@given(values, values)
def test_the_changes_lead_from_the_first_state_to_the_last(before, after):
    untouched = copy.deepcopy(before)
    assert json.dumps(applied(before, found(before, after)), sort_keys=True) == json.dumps(
        after, sort_keys=True
    )
    assert json.dumps(before) == json.dumps(untouched)
    assert found(before, untouched) == []


@given(st.lists(st.integers(0, 9), max_size=30), st.lists(st.integers(0, 9), max_size=30))
def test_so_do_those_of_a_table(before, after):
    assert applied({"t": before}, found({"t": before}, {"t": after})) == {"t": after}


def test_only_what_changed_in_a_long_table_is_kept():
    before = {"rows": [{"id": number, "paid": False} for number in range(5000)]}
    after = copy.deepcopy(before)
    del after["rows"][3]
    after["rows"][4000]["paid"] = True
    assert [(change.action, change.path) for change in found(before, after)] == [
        ("deleted", ["rows", 3]),
        ("modified", ["rows", 4000, "paid"]),
    ]


def test_a_database_shows_the_rows_that_changed(project):
    folder = project.task(checks=[{"type": "sqlite_query", "path": "a.db", "query": "select 1", "value": 2}])
    (folder / "fixtures").mkdir()
    database = sqlite3.connect(folder / "fixtures/a.db")
    database.executescript(
        """pragma journal_mode = wal; create table t (id text primary key, n); create table log (line);
        create view endless as with recursive c(x) as (select 1 union all select x from c) select x from c;
        insert into t values ('a', 1), ('b', 2), ('c', 3);"""
    )
    database.close()
    edits = "update t set n = 5 where id = 'a'; delete from t where id = 'b'; insert into log values (x'00')"
    script = f'import sqlite3; db = sqlite3.connect("a.db"); db.executescript("{edits}"); db.close()'
    project.shell_agent("", params={"command": "python", "args": ["-c", script]})

    shown = project.cli("show", project.run()["run"]["id"], "hello").stdout

    rows = ["@@ table t", '-id="a", n=1', '+id="a", n=5', '-id="b", n=2', "@@ table log", "+line=x'00'"]
    assert [line.strip() for line in shown.splitlines()[-6:]] == rows
    assert row_changes(b"", (folder / "fixtures/a.db").read_bytes()[:200] + bytes(312)) is None
