"""Times the console's pages, a long trace's scrolling, and the reports. Prints the tables of the docs.

    python -m benchmarks.console [pages] [scrolling] [reports]

It exits with 1 if a page takes 200 ms or more. Scrolling needs `chromium` on the PATH.
"""

import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from agentgauge.model.score import Spending
from agentgauge.model.trace import Usage
from tests.project import Project
from tests.served import Served
from tests.stored_runs import conversation, record, store_run

TARGET_MS = 200
CODE = "def total(orders):\n    return sum(order.price * order.count for order in orders)\n" * 4
WRITE_REPORTS = """
import pathlib, sys, time
from agentgauge.store.reader import RunFile
started = time.process_time()
from agentgauge.reports.write import write_reports
with RunFile(pathlib.Path(sys.argv[1])) as run:
    write_reports(run, pathlib.Path(sys.argv[2]))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time() - started, int(peak.split()[1]) / 1000)
"""


def stored(results, agent, tasks, repeat, passing, seed=0):
    chance = random.Random(seed)
    usage = Spending(agent=Usage(input_tokens=4000, output_tokens=300, cost_usd=0.01))
    steps, files = conversation(3, CODE), {"out.txt": (None, CODE.encode())}
    ids = [f"task-{number}" for number in range(tasks)]

    def trial(task, number):
        passed = chance.random() < passing
        why = {} if passed else {"cause": f"check {chance.randrange(40)}"}
        seconds = chance.random() * 30
        return record(task, number, passed, steps=steps, files=files, usage=usage, seconds=seconds, **why)

    records = (trial(task, number) for number in range(1, repeat + 1) for task in ids)
    return store_run(results, records, agent, ids, repeat=repeat)


def fill(project, results):
    """500 runs. Two have 20,000 trials, and one has a trace of 5,000 steps."""
    for number in range(2000):
        project.task(f"task-{number}", title=f"Task {number}", files={"fixtures/data.txt": CODE})
    long = store_run(results, [record("task-0", steps=conversation(2499, CODE))], "talker")
    small = [stored(results, f"agent-{number % 5}", 20, 2, 0.7, number) for number in range(497)]
    big = [stored(results, "big", 2000, 10, 0.8, seed) for seed in (1, 2)]
    return long.stem, [path.stem for path in small], [path.stem for path in big]


def time_pages(served, long, small, big):
    run = f"/runs/{big[1]}"
    # The server has read ahead what it found at its start, but not this.
    runs = served.project.root / "results/big/runs"
    shutil.copy(runs / f"{big[0]}.db", runs / "0-late.db")
    for number in range(200):
        served.api("PUT", f"{run}/trial/label?task=task-{number}", {"label": "pass"})
    addresses = {
        "Runs": "/",
        "Runs, searched and sorted": "/?search=agent&order=score",
        "Run of 20,000 trials": run,
        "Another, stored since the start": "/runs/0-late",
        "Last page of trials, by time": f"{run}?order=seconds&page=200",
        "Failures, searched": f"{run}?standing=fail&search=task-19",
        "Trial": f"{run}/trial?task=task-1999&repeat=10",
        "Trial of 5,000 steps": f"/runs/{long}/trial?task=task-0",
        "Compare two small runs": f"/compare?run={small[0]}&run={small[1]}",
        "Compare a small run and 20,000 trials": f"/compare?run={small[0]}&run={big[1]}",
        "Compare two runs of 20,000 trials": f"/compare?run={big[0]}&run={big[1]}",
        "Compare with the one stored since": f"/compare?run=0-late&run={big[1]}",
        "Review": f"{run}/review",
        "Traces side by side": f"/compare/traces?task=task-0&a={long}&b={big[1]}",
        "Trend": "/trend?agent=agent-1",
        "Task bank of 2,000 tasks": "/tasks",
        "Task": "/task?task=task-1",
        "New run": "/new",
        "Judges": "/judges",
    }
    server, slowest = psutil.Process(served.process.pid), 0.0

    def visit(address):
        cpu, started = sum(server.cpu_times()[:2]), time.perf_counter()
        served.page(address)
        return (time.perf_counter() - started) * 1000, (sum(server.cpu_times()[:2]) - cpu) * 1000

    print("| Page | First visit, ms | Its CPU, ms | Median of 5 more, ms |\n| --- | --- | --- | --- |")
    for name, address in addresses.items():
        (first, cpu), *later = (visit(address) for _ in range(6))
        median = statistics.median(wall for wall, _ in later)
        slowest = max(slowest, first, median)
        print(f"| {name} | {first:.0f} | {cpu:.0f} | {median:.0f} |")
    return slowest


def time_scrolling(served, long):
    from playwright.sync_api import sync_playwright

    scroll = """async (pixels) => {
        const gaps = [];
        for (let last = await new Promise(requestAnimationFrame); gaps.length < 300; ) {
            scrollBy(0, pixels);
            const now = await new Promise(requestAnimationFrame);
            gaps.push(now - last);
            last = now;
        }
        return gaps;
    }"""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{served.address}/runs/{long}/trial?task=task-0&token={served.key}")
        page.wait_for_function("() => !document.querySelector('[data-rest]')", polling=200, timeout=120_000)
        page.locator("#step-2300").scroll_into_view_if_needed()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy():
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        before = busy()
        gaps = sorted(page.evaluate(scroll, 120))
        print(
            f"Scrolling 5,000 steps, 120 px a frame: median frame {gaps[150]:.1f} ms, 95th percentile "
            f"{gaps[285]:.1f} ms, main-thread CPU {(busy() - before) / 300 * 1000:.1f} ms a frame"
        )


def time_reports(project):
    print("| Trials | Passing | CPU s | Peak MB | report.html, MB |\n| --- | --- | --- | --- | --- |")
    for repeat, passing in ((1, 1.0), (10, 1.0), (10, 0.8), (10, 0.0)):
        run = stored(project.root / "reports", "a", 2000, repeat, passing)
        command = [sys.executable, "-c", WRITE_REPORTS, run, project.root]
        measures = (subprocess.check_output(command, env=project.env).split() for _ in range(3))
        cpu, peak = sorted(tuple(map(float, measure)) for measure in measures)[1]
        size = (project.root / "report.html").stat().st_size / 1e6
        print(f"| {2000 * repeat:,} | {passing:.0%} | {cpu:.2f} | {peak:.0f} | {size:.1f} |")


def main(parts):
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder) / "project")
        if "reports" in parts:
            time_reports(project)
        if parts & {"pages", "scrolling"}:
            long, small, big = fill(project, project.root / "results")
            with Served(project) as served:
                server = psutil.Process(served.process.pid)
                while server.cpu_percent(1) > 2:
                    pass
                print(f"Starting and reading ahead: {sum(server.cpu_times()[:2]):.1f} CPU s")
                if "pages" in parts:
                    slowest = time_pages(served, long, small, big)
                if "scrolling" in parts:
                    time_scrolling(served, long)
    return int(slowest >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main(set(sys.argv[1:]) or {"pages", "scrolling", "reports"}))
