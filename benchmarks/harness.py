"""`make bench`: the installed command with default settings, beside a bare loop and the installed peers.

benchmarks/install-peers.sh installs the peers. They run only where a loopback-only network can be made,
since some of them call home whatever their settings.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import AGENTGAUGE, REPOSITORY, measure, median
from benchmarks.workloads import API, PROCESS, write_project, write_table

PEERS = REPOSITORY / ".cache/peers"
PEER_PYTHON, PEER_NODE = PEERS / "python/bin/python", PEERS / "node/bin"
FOLDERS = "floor, on folders"  # it reads each task from the disk, as agentgauge must
CONTENDERS = {
    FOLDERS: (sys.executable, "floor", Path(sys.executable)),
    "floor": (sys.executable, "floor", Path(sys.executable)),
    "pydantic-evals": (PEER_PYTHON, "with_pydantic_evals", PEER_PYTHON),
    "promptfoo": (sys.executable, "with_promptfoo", PEER_NODE / "promptfoo"),
    "Inspect AI": (PEER_PYTHON, "with_inspect", PEER_PYTHON),
}
HELP = {
    "pydantic-evals": [PEER_PYTHON, "-c", "import pydantic_evals"],
    "promptfoo": [PEER_NODE / "promptfoo", "--help"],
    "Inspect AI": [PEER_PYTHON.with_name("inspect"), "--help"],
}
_ISOLATED = "AGENTGAUGE_BENCH_ISOLATED"


def run_once(name, workload, url, project, repeat=1):
    """Those that read task folders run in `project`, and the others in an empty folder."""
    with tempfile.TemporaryDirectory() as empty:
        if name == "agentgauge":
            options = ["--repeat", repeat, "--concurrency", workload.concurrency]
            measured = measure([AGENTGAUGE, "run", *options], project)
            passed = json.loads((project / "results/bench/report.json").read_text())["summary"]["passed"]
        else:
            python, module, _ = CONTENDERS[name]
            command = [python, "-m", f"benchmarks.contenders.{module}"]
            command += [workload.name, workload.trials, workload.concurrency, url]
            if name == FOLDERS:
                measured = measure([*command, "--folders"], project)
            else:
                measured = measure(command, empty, [PEER_NODE])
            passed = measured.output.split()[-1]
    if str(passed) != str(workload.trials):
        raise RuntimeError(f"{name} passed {passed} of {workload.trials} trials:\n{measured.output[-2000:]}")
    return measured


def compare(workload, url, project, peers, rounds):
    """Rounds alternate, so that a slow spell of the machine falls on all alike."""
    print(
        f"\n{workload.name} workload: {workload.trials} tasks, {workload.concurrency} at a time", flush=True
    )
    names = ["floor", FOLDERS, "agentgauge", *peers]
    write_project(project, workload, url, workload.trials)
    measures = [{name: run_once(name, workload, url, project) for name in names} for _ in range(rounds)]
    found = {name: median([one[name] for one in measures]) for name in names}
    for name, measured in found.items():
        ratios = f"{measured.wall / found['floor'].wall:5.2f}× the floor"
        ratios += f", {measured.wall / found['agentgauge'].wall:5.2f}× agentgauge"
        print(f"  {name:18}{measured}  {ratios}", flush=True)
    return found["agentgauge"]


def scaling(small, workload, project):
    large = run_once("agentgauge", replace(workload, trials=10 * workload.trials), "", project, repeat=10)
    print(f"\nTen times the trials: {large}  {large.wall / small.wall:.1f}× the time")
    print(f"  main process: {large.main_mb:.0f} MB against {small.main_mb:.0f} MB")


def one_task(workload, rounds):
    print(f"\nOne task, repeated {workload.trials} times", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        write_project(project := Path(folder), workload)
        pairs = [
            [run_once(name, workload, "", project, workload.trials) for name in ("floor", "agentgauge")]
            for _ in range(rounds)
        ]
        once = median([run_once("agentgauge", replace(workload, trials=1), "", project) for _ in range(9)])
    floor, ours = map(median, zip(*pairs, strict=True))
    print(f"  {'floor':18}{floor}\n  {'agentgauge':18}{ours}  {ours.wall / floor.wall:5.2f}× the floor")
    print(f"  {'not repeated':18}{once}")


def replayed_gate(url, rows, rounds):
    print(f"\nA table of {rows} rows, and a model that answers at once", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        write_table(project := Path(folder), url, rows)
        live = [AGENTGAUGE, "run", "--suite", "sums.csv", "--label", "live"]
        gate = [AGENTGAUGE, "gate", "--suite", "sums.csv", "--baseline", "live", "--replay", "--offline"]
        pairs = [[measure(command, project) for command in (live, gate)] for _ in range(rounds)]
    ran, gated = map(median, zip(*pairs, strict=True))
    if f"{rows}/{rows} passed" not in gated.output:
        raise RuntimeError(gated.output[-2000:])
    print(
        f"  {'live run':18}{ran}\n  {'replayed gate':18}{gated}  {gated.wall / ran.wall:5.2f}× the live run"
    )


def help_times(peers):
    print("\n--help (for pydantic-evals, its import)")
    commands = {"agentgauge": [AGENTGAUGE, "--help"], **{name: HELP[name] for name in peers}}
    with tempfile.TemporaryDirectory() as folder:
        times = {
            name: median([measure(command, folder, [PEER_NODE]) for _ in range(5)]).wall
            for name, command in commands.items()
        }
    for name, seconds in times.items():
        print(f"  {name:15}{seconds:7.3f} s  {seconds / times['agentgauge']:5.1f}× agentgauge")


def _restart_isolated():
    unshare = ["unshare", "--net", *["--map-root-user"] * bool(os.geteuid()), "sh", "-c"]
    if sys.platform == "linux" and subprocess.run([*unshare, "ip link set lo up"]).returncode == 0:
        again = ['ip link set lo up && exec "$@"', "sh", sys.executable, "-m", __spec__.name, *sys.argv[1:]]
        os.execvpe("unshare", [*unshare, *again], os.environ | {_ISOLATED: "1"})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["process", "api", "replay", "one", "scaling", "help"])
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    parser.add_argument("--peers", nargs="*", default=list(HELP), choices=list(HELP), help="by default all")
    parser.add_argument("--tasks", type=int, help="in place of each workload's own number")
    chosen = parser.parse_args()
    peers = [name for name in chosen.peers if CONTENDERS[name][2].exists()]
    if peers and _ISOLATED not in os.environ:
        _restart_isolated()
        print("The peers are left out: no loopback-only network can be made here.")
        peers = []
    process, api = (replace(each, trials=chosen.tasks or each.trials) for each in (PROCESS, API))
    if "process" in chosen.parts or "scaling" in chosen.parts:
        with tempfile.TemporaryDirectory() as project:
            small = compare(process, "", Path(project), peers, chosen.rounds)
            if "scaling" in chosen.parts:
                scaling(small, process, Path(project))
    if "one" in chosen.parts:
        one_task(process, chosen.rounds)
    if "api" in chosen.parts or "replay" in chosen.parts:
        serve = [sys.executable, "-m", "benchmarks.workloads"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            subprocess.Popen(serve, cwd=REPOSITORY, **pipes) as model,
            tempfile.TemporaryDirectory() as project,
        ):
            url = model.stdout.readline().strip()
            if "api" in chosen.parts:
                compare(api, url, Path(project), peers, chosen.rounds)
            if "replay" in chosen.parts:
                replayed_gate(url, chosen.tasks or 10_000, chosen.rounds)
    if "help" in chosen.parts:
        help_times(peers)


if __name__ == "__main__":
    main()
