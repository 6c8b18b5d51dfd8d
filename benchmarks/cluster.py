"""On a two-node Ray cluster here: the bundled suites' verdicts, and what a trial costs the driver."""

import json
import tempfile
from pathlib import Path

from benchmarks.measuring import AGENTGAUGE, measure
from benchmarks.workloads import PROCESS, write_project
from tests.ray_cluster import ADDRESS, RayCluster

FEW, MANY = 500, 5500


def verdicts(command, folder, suite):
    agents = ["reference", "noop"]
    measure([*command, "--suite", suite, *(f"--agent={agent}" for agent in agents)], folder)
    reports = [json.loads((folder / f"results/{agent}/report.json").read_text()) for agent in agents]
    return [
        (trial["task"], trial["verdict"], trial["score"]) for report in reports for trial in report["trials"]
    ]


def main():
    with RayCluster() as cluster, tempfile.TemporaryDirectory() as temporary:
        folder, on_ray = Path(temporary), [*cluster.inside, AGENTGAUGE, "run", "--ray", ADDRESS]
        for suite in ("builtin", "extended"):
            here, there = (verdicts(command, folder, suite) for command in ([AGENTGAUGE, "run"], on_ray))
            same = sum(ours == theirs for ours, theirs in zip(here, there, strict=True))
            print(f"{suite}: {same} of {len(here)} verdicts and scores are the same", flush=True)
        write_project(folder, PROCESS)
        # The difference leaves out the start. The CPU is the driver's alone: the nodes are not its children.
        few, many = (
            measure([*on_ray, "--concurrency", 32, "--repeat", count], folder) for count in (FEW, MANY)
        )
        print(
            f"{(MANY - FEW) / (many.wall - few.wall):.0f} trials a second, with the nodes on the same cores"
        )
        cpu = (many.cpu - few.cpu) / (MANY - FEW)
        print(
            f"{cpu * 1000:.2f} ms of the driver's CPU a trial, so {1 / cpu:.0f} trials a second on one core"
        )


if __name__ == "__main__":
    main()
