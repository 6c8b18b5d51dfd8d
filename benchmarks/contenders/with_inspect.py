"""Inspect AI at its fastest: the local sandbox, no display, no live log."""

import os
import sys

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import tool
from inspect_ai.util import sandbox

from benchmarks.workloads import COMMAND, fixtures, prompt


@solver
def run_command():
    async def solve(state, generate):
        await sandbox().exec(COMMAND)
        return state

    return solve


@tool
def write_file():
    async def execute(path: str, content: str):
        """Write a file.

        Args:
            path: Its path.
            content: Its text.
        """
        await sandbox().write_file(path, content)
        return "written"

    return execute


@tool
def read_file():
    async def execute(path: str):
        """Read a file.

        Args:
            path: Its path.
        """
        return await sandbox().read_file(path)

    return execute


@scorer(metrics=[accuracy()])
def says_hello():
    async def score(state, target):
        return Score(value=int(await sandbox().read_file("out.txt") == "hello"))

    return score


def main(workload, trials, concurrency, url):
    os.environ.update(BENCH_BASE_URL=url, BENCH_API_KEY="dummy")
    over_api = workload == "api"
    task = inspect_ai.Task(
        dataset=[Sample(input=prompt(task), files=fixtures(task)) for task in range(trials)],
        solver=[use_tools(write_file(), read_file()), generate()] if over_api else run_command(),
        scorer=says_hello(),
        sandbox="local",
    )
    (log,) = inspect_ai.eval(
        task,
        model="openai-api/bench/bench" if over_api else "mockllm/model",
        display="none",
        log_realtime=False,
        score_display=False,
        ctl_server=False,
        log_buffer=trials,
        log_model_api=False,
        max_samples=concurrency,
        max_connections=concurrency,
        max_subprocesses=concurrency,
    )
    print(round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
