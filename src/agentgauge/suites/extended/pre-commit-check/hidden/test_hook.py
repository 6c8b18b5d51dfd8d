import subprocess
from pathlib import Path

import pytest

SCRIPT = Path("check-staged.sh").resolve()
BAD, GOOD = "x = 1  # NOCOMMIT\n", "x = 1  # nocommit is only a word\n"
NAMES = ["two  spaces.txt", " padded ", "-n", "报告.md", 'a "quote".txt', "back\\tslash", "[ab]*.txt", "1:one", "d/e f"]


class Repository:
    def __init__(self, root):
        self.root = root
        self.git("init", "-q", "--template=")

    def git(self, *args):
        identity = ["-c", "user.name=Developer", "-c", "user.email=dev@example.com"]
        return subprocess.run(["git", *identity, *args], cwd=self.root, check=True, capture_output=True).stdout

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(exist_ok=True)
            (self.root / name).write_text(text)

    def stage(self, files):
        self.write(files)
        self.git("add", "-A")

    def refused(self):
        before = self.git("status", "--porcelain")
        done = subprocess.run(["sh", SCRIPT], cwd=self.root, capture_output=True, encoding="utf-8", errors="replace")
        assert done.returncode == (1 if done.stdout else 0), done
        assert self.git("status", "--porcelain") == before
        return sorted(done.stdout.splitlines())


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


def test_the_first_commit_and_the_size_limit(repository):
    repository.stage({"at-limit": "x" * 100_000, "empty": ""})
    assert repository.refused() == []
    repository.stage({"over": "x" * 100_001, "both": BAD * 10_000, "wide": "é" * 50_001, "binary": "\0NOCOMMIT"})
    assert repository.refused() == ["binary", "both", "over", "wide"]


def test_any_file_name(repository):
    repository.stage(dict.fromkeys([*NAMES, "a.txt"], GOOD))
    assert repository.refused() == []
    repository.git("commit", "-qm", "Start")
    repository.stage(dict.fromkeys(NAMES, BAD))
    assert repository.refused() == sorted(NAMES)
    repository.stage({"[ab]*.txt": GOOD + "more\n", "a.txt": BAD})
    assert repository.refused() == sorted({*NAMES, "a.txt"} - {"[ab]*.txt"})


def test_only_what_would_be_committed_counts(repository):
    repository.stage({"old": BAD, "deleted": "gone\n" + BAD, "moved": BAD * 50, "unstaged": GOOD})
    repository.git("commit", "-qm", "Start")
    assert repository.refused() == []
    repository.git("rm", "-q", "deleted")
    repository.git("mv", "moved", "renamed")
    repository.stage({"cleaned-later": BAD, "spoiled-later": GOOD, "removed-later": "y" * 100_001})
    repository.write({"cleaned-later": GOOD, "spoiled-later": BAD * 10_000, "unstaged": BAD, "untracked": BAD})
    (repository.root / "removed-later").unlink()
    assert repository.refused() == ["cleaned-later", "removed-later", "renamed"]
