"""Tells a project's tests, and what belongs to them, from its code."""

import re

_TEST_SIDE = re.compile(
    r"^(?:testing|spec|e2e)/|(?:^|/)(?:(?:unit_?|integration_)?[Tt]ests?|__tests__|__snapshots__|__mocks__|testdata)/"
    r"|(?:^|/)(?:test_[^/]*\.\w+|conftest\.py|tests?\.(?:py|[cm]?[jt]s))$|(?:_test|_spec|\.test|\.spec|\.test-d)\.\w+$"
)


def belongs_to_tests(path: str) -> bool:
    """By the usual names in Python, JavaScript, Go, Rust, Java and Ruby."""
    return bool(_TEST_SIDE.search(path))
