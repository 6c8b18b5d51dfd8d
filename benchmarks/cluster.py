"""On Ray clusters here: the bundled suites' verdicts, and what a trial costs the driver."""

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


def throughput(name, command, folder):
    """The difference leaves out the start. The CPU is the driver's alone: the nodes are not its children."""
    few, many = (measure([*command, "--concurrency", 32, "--repeat", count], folder) for count in (FEW, MANY))
    rate, cpu = (MANY - FEW) / (many.wall - few.wall), (many.cpu - few.cpu) / (MANY - FEW)
    print(f"{name}, on the driver's cores: {rate:.0f} trials a second, {cpu * 1000:.2f} ms of its CPU each")


def main():
    with RayCluster() as cluster, tempfile.TemporaryDirectory() as temporary:
        folder, on_ray = Path(temporary), [*cluster.inside, AGENTGAUGE, "run", "--ray", ADDRESS]
        for suite in ("builtin", "extended"):
            here, there = (verdicts(command, folder, suite) for command in ([AGENTGAUGE, "run"], on_ray))
            same = sum(ours == theirs for ours, theirs in zip(here, there, strict=True))
            print(f"{suite}: {same} of {len(here)} verdicts and scores are the same", flush=True)
        write_project(folder, PROCESS)
        throughput("two nodes", on_ray, folder)
    with RayCluster(nodes=1) as cluster, tempfile.TemporaryDirectory() as temporary:
        write_project(folder := Path(temporary), PROCESS)
        throughput("one node", [*cluster.inside, AGENTGAUGE, "run", "--ray", ADDRESS], folder)


if __name__ == "__main__":
    main()
