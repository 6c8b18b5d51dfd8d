"""A connector that applies a task's solution, and then spoils the work in a way drawn from a seed."""

import contextlib
import os
import random
import shutil

from agentgauge.connectors.reference import Reference
from agentgauge.model.trace import Step, StepKind

SLOW = ("pytest", "mutation", "jest")
JUNK = [
    *(b"", b"null", b"[1, 2]", b'"text"', b"-1", b"NaN", b"1e999", b"9" * 5000, b'{"total": {"a": null}}'),
    *(
        b"\xff\xfe\0a",
        b"a\0b",
        b'"\\ud800"',
        b"[" * 5000 + b"]" * 5000,
        b"a: &a [*a]",
        b'a,a\n"1',
        b"? [a]\n: 1",
    ),
    *(b"def (", b"raise SystemExit", b"import os; os._exit(0)", b"import no_such_module", b"x = 1"),
]


def files_in(workspace):
    return sorted(path for path in workspace.rglob("*") if path.is_file() and not path.is_symlink())


def replace_files(make):
    def mutate(rng, workspace, say):
        files = files_in(workspace)
        for path in rng.sample(files, rng.randint(min(1, len(files)), len(files))):
            path.unlink()
            make(rng, path)

    return mutate


def odd_names(rng, workspace, say):
    for name in (b"\xb6\xa9.json", b"test_\xff.py", b"a\nb.txt", b"-rf", b"*", b"x" * 255, b"__init__.py"):
        (workspace / os.fsdecode(name)).write_bytes(rng.choice(JUNK))


def deep_folder(rng, workspace, say):
    folder = os.open(workspace, os.O_RDONLY)
    for _ in range(rng.choice([1100, 1600])):
        os.mkdir("d", dir_fd=folder)
        parent, folder = folder, os.open("d", os.O_RDONLY, dir_fd=folder)
        os.close(parent)
    os.close(folder)


def wrong_answer(rng, workspace, say):
    say(Step(kind=StepKind.OUTPUT, content=rng.choice(JUNK).decode(errors="surrogateescape")))


def odd_calls(rng, workspace, say):
    for value in (None, "\ud800", [[]], {"command": ["\0", 1]}, {"path": None}, float("nan")):
        say(Step(kind=StepKind.TOOL_CALL, tool=rng.choice([None, "shell", "write_file"]), input=value))


def silence(rng, workspace, say):
    shutil.rmtree(workspace)
    say(Step(kind=StepKind.OUTPUT, content=""))


def crash(rng, workspace, say):
    raise rng.choice([KeyError, RecursionError, TimeoutError, BrokenPipeError, SystemExit])


MUTATIONS = {
    "wrong types": replace_files(lambda rng, path: path.write_bytes(rng.choice(JUNK))),
    "missing files": replace_files(lambda rng, path: None),
    "folders for files": replace_files(lambda rng, path: path.mkdir()),
    "links for files": replace_files(lambda rng, path: path.symlink_to(rng.choice([path.name, "gone", "."]))),
    "locked files": replace_files(lambda rng, path: path.touch(mode=0)),
    **{
        mutate.__name__: mutate
        for mutate in (odd_names, deep_folder, wrong_answer, odd_calls, silence, crash)
    },
}


def mutation_for(seed, task, repeat):
    """Successive repeats of a task go through every mutation, from a start of its own."""
    if task in SLOW and repeat == 1:
        return "silence"  # these get few repeats, so one is the mutation that always destroys the work
    start = random.Random(f"{seed} {task}").randrange(len(MUTATIONS))
    return list(MUTATIONS)[(start + repeat) % len(MUTATIONS)]


class Mutant(Reference):
    """The agent's `model_id` is the seed."""

    @contextlib.asynccontextmanager
    async def connect(self, session):
        async with super().connect(session) as solve:

            async def play(turn):
                repeat = int(turn.fill("{repeat}"))
                rng = random.Random(f"{self.model} {session.task_id} {repeat}")
                spoiled_round = rng.randint(1, session.rounds)
                if turn.round <= spoiled_round:
                    await solve(turn)
                if turn.round == spoiled_round:
                    mutate = MUTATIONS[mutation_for(self.model, session.task_id, repeat)]
                    mutate(rng, session.box.workspace, session.recorder.emit)

            yield play
