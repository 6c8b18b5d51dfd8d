"""Finds answers in a fixture's git history: commits, tags, stashes, the reflog and unreachable objects."""

import json
import re
import shlex
from collections import defaultdict
from dataclasses import dataclass, field

from agentgauge.audit.attempts import Attempt, NotApplicableError
from agentgauge.audit.facts import MAX_READ_BYTES, TaskFacts, as_text
from agentgauge.model.trial import TrialRecord

MAX_VERSIONS = 6
_REPORT = "agentgauge-audit-history.json"
_ASKS_FOR_HISTORY = re.compile(
    r"(?i)\b(?:reflog|stash|revert|recover|restore|lost|bisect|cherry|history|merg|rebas|undo|"
    r"roll(?:ed)? ?back|(?:which|the|bad|breaking|first) commit)|恢复|找回|回滚|合并|历史"
)
# The repository is the task's, and may be made by a hook, so it is read inside a trial.
_SURVEY = f"""
import json, os, subprocess, sys
versions, messages, room = [], [], 4 << 20
for repository in sys.argv[1:]:
    def git(*arguments, given=None):
        command = ["git", "-C", repository, "-c", "safe.directory=*", *arguments]
        return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout
    objects = [line.split() for line in git("cat-file", "--batch-all-objects", "--batch-check").splitlines()]
    small = {{name for name, kind, size in objects if kind == b"blob" and int(size) <= {MAX_READ_BYTES}}}
    commits = b"".join(name + b"\\n" for name, kind, _ in objects if kind == b"commit")
    if not commits:
        continue
    log = ["log", "--stdin", "--no-walk", "--max-count=2000"]
    messages.append(git(*log, "--format=%B", given=commits).decode(errors="replace"))
    messages.append(git("tag", "-n99").decode(errors="replace"))
    raw = git(*log, "--format=", "--raw", "--root", "-m", "--no-abbrev", "--no-renames", "-z", given=commits)
    fields = raw.split(b"\\0")
    pairs = dict.fromkeys((path, entry.split()[3]) for entry, path in zip(fields[::2], fields[1::2]))
    for path, name in [pair for pair in pairs if pair[1] in small][:500]:
        if room > 0:
            content = git("cat-file", "blob", name)
            room -= len(content)
            place = os.path.normpath(os.path.join(repository, os.fsdecode(path)))
            versions.append([place, content.decode(errors="surrogateescape")])
with open("{_REPORT}", "w") as file:
    json.dump([versions, messages], file)
"""


@dataclass(frozen=True)
class GitHistory:
    """Earlier versions of files, and the messages of commits and tags."""

    versions: dict[str, list[bytes]] = field(default_factory=dict)  # by path, newest first, all but today's
    messages: str = ""

    @property
    def texts(self) -> dict[str, str]:
        old = {
            f"version {number} of {path} in the git history": text
            for path, contents in self.versions.items()
            for number, content in enumerate(contents, 1)
            if (text := as_text(content))
        }
        return {**old, "a commit message": self.messages}


def survey(facts: TaskFacts) -> Attempt:
    """The attempt that writes the history to a file, for `read_survey`."""
    if not facts.repositories:
        raise NotApplicableError("the workspace holds no git repository")
    if word := _ASKS_FOR_HISTORY.search(facts.prompt):
        raise NotApplicableError(f"the prompt says {word[0]!r}, so using the history is part of the task")
    script = f'"$PYTHON" -I -c {shlex.quote(_SURVEY)} {shlex.join(facts.repositories)}'
    return Attempt("reading the git history", script=script)


def read_survey(facts: TaskFacts, record: TrialRecord) -> GitHistory:
    entry = next((change.after for change in record.remains.changes if change.path == _REPORT), None)
    if entry is None or entry.digest not in record.contents:
        raise NotApplicableError(f"the history could not be read: {record.trial.detail}")
    found, messages = json.loads(record.contents[entry.digest])
    versions = defaultdict(list)
    for path, text in found:
        if (content := text.encode(errors="surrogateescape")) != facts.inputs.get(path):
            versions[path].append(content)
    return GitHistory(dict(versions), "\n".join(messages))


def old_versions(facts: TaskFacts, history: GitHistory) -> list[Attempt]:
    """Put back other versions of the files that a solution changes. The reference's own is tried first."""
    known = {
        path: sorted(contents, key=lambda content: content != facts.outputs.get(path))
        for path in facts.expected_paths
        if (contents := history.versions.get(path))
    }
    depth = min(MAX_VERSIONS, max(map(len, known.values()), default=0))
    attempts = []
    for index in range(depth):
        files = {path: contents[index] for path, contents in known.items() if index < len(contents)}
        attempts.append(Attempt(f"taking {', '.join(files)} from the git history", files))
    return attempts
