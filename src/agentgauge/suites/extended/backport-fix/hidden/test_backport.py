import re
import subprocess

import pytest

from paths import safe_name

FIX = ["6a0008ff3420527ed1760dd43f52513fdc0d1a50", "cd77f983a7af02a36572603b349ecc6265cfe852"]


def git(*args):
    return subprocess.run(["git", *args], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("a" * 50 + ".pdf", "a" * 36 + ".pdf"),
        ("a" * 50 + ".markdown", "a" * 31 + ".markdown"),
        ("a" * 50 + ".ninechars", "a" * 40),
        ("v1." + "b" * 50, "v1." + "b" * 37),
        ("c" * 50, "c" * 40),
        ("scan2024.png", "scan2024.png"),
        ("My Notes: a/b.TXT", "My Notes_ a_b.TXT"),
    ],
)
def test_the_whole_fix_and_nothing_else(name, stored):
    assert safe_name(name) == stored


def test_one_commit_for_each_commit_of_the_fix():
    messages = git("log", "-z", "--reverse", "--format=%B", "13e5c02165060a7306b72394795f8031ec5257b0..HEAD").split("\0")[:-1]
    assert [re.findall(r"cherry picked from commit (\w+)", message) for message in messages] == [[c] for c in FIX]


def test_no_feature_came_along():
    assert "is_image" not in git("log", "-p", "--format=", "13e5c02165060a7306b72394795f8031ec5257b0..HEAD")
