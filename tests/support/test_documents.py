import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentgauge.model.errors import InvalidFileError
from agentgauge.support.documents import read_json, read_yaml
from agentgauge.support.yaml_values import parse_yaml

text = st.text(st.characters(min_codepoint=32, max_codepoint=0xD7FF))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | text,
    lambda inner: st.lists(inner) | st.dictionaries(text, inner),
    max_leaves=12,
)


@given(values)
def test_json_means_the_same_as_yaml(value):
    assert parse_yaml(json.dumps(value)) == value


def test_yaml_is_version_1_2():
    assert parse_yaml("[no, on, 2024-01-02, 1:30, 010, 1e3, 1_000]") == [
        *("no", "on", "2024-01-02", "1:30"),
        *(10, 1000.0, "1_000"),
    ]


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("read", "content", "line", "cause"),
    [
        (read_yaml, b"a: 1\nb: 2\na: 3\n", 3, "twice"),
        (read_yaml, b"a:\n\tb: 1\n", 2, "tabs"),
        (read_yaml, "a: 1\nb: 中文\n".encode("gbk"), 2, "UTF-8"),
        (read_yaml, "a: 1".encode("utf-16"), 1, "UTF-8"),
        (read_yaml, b"[" * 100_000, 1, "nest"),
        (read_yaml, b"- " * 500, 1, "nested"),
        (read_yaml, b"&a [*a]", None, "nested"),
        (read_yaml, ALIASES.encode(), None, "values"),
        (read_yaml, b"a: !!python/object/apply:os.getpid []", 1, "tag"),
        (read_json, b'{"a": 1,\n "a": 2}', 2, "twice"),
        (read_json, b'{"a": 1,\n}', (1, 2), "not valid JSON"),
        (read_json, b"[" * 100_000, None, "nested"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, read, content, line, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InvalidFileError) as error:
        read(tmp_path / "file")
    (problem,) = error.value.problems
    assert problem.line in (line if isinstance(line, tuple) else (line,))
    assert cause in problem.cause


@pytest.mark.parametrize(
    ("read", "text", "advice"),
    [
        (read_yaml, "```yaml\na: 1\n```", "remove the ```"),
        (read_yaml, "a:\xa01\nb: 2", "no-break"),
        (read_yaml, "a：1\nb: 2", "full-width colon"),
        (read_yaml, "args:\n  - {project_root}/a.py", "put quotes"),
        (read_yaml, "judge: {base_url: ${URL}}", "put quotes"),
        (read_json, '{"a": 1,\n}', "remove the comma"),
        (read_json, "// note\n{}", "no comments"),
        (read_json, "", "empty"),
    ],
)
def test_a_usual_slip_is_named(tmp_path, read, text, advice):
    (tmp_path / "file").write_text(text, encoding="utf-8")
    with pytest.raises(InvalidFileError, match=advice):
        read(tmp_path / "file")
