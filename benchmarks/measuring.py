"""Wall time, CPU time and peak memory of a command's whole process tree."""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

REPOSITORY = Path(__file__).resolve().parent.parent
AGENTGAUGE = str(Path(sys.executable).with_name("agentgauge"))
_SAMPLE_SEC = 0.25


class Measure(NamedTuple):
    wall: float
    cpu: float
    tree_mb: float  # proportional set size, so that shared pages count once
    main_mb: float  # resident set size
    output: str

    def __str__(self):
        return f"{self.wall:7.2f} s {self.cpu:7.2f} CPU s {self.tree_mb:5.0f} MB"


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command, folder, path=(), codes=(0,)):
    """In a clean environment, with `folder` as its working, home and temporary folder."""
    env = {
        "PATH": os.pathsep.join([*map(str, path), os.environ["PATH"]]),
        "PYTHONPATH": str(REPOSITORY),
        "LANG": "C.UTF-8",
        "HOME": str(folder),
        "TMPDIR": str(folder),
    }
    peaks, ended = [0.0, 0.0], threading.Event()

    def sample(main):
        while not ended.wait(_SAMPLE_SEC):
            with contextlib.suppress(psutil.Error):
                peaks[1] = max(peaks[1], main.memory_info().rss / 1e6)
                peaks[0] = max(peaks[0], sum(map(_pss_mb, [main, *main.children(recursive=True)])))

    os.sync()
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        cpu, started = _children_cpu(), time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        threading.Thread(target=sample, args=[psutil.Process(process.pid)], daemon=True).start()
        code = process.wait()
        wall = time.perf_counter() - started
        ended.set()
        output.seek(0)
        said = output.read()
    if code not in codes:
        raise RuntimeError(f"{command} exited with {code}:\n{said[-3000:]}")
    return Measure(wall, _children_cpu() - cpu, *peaks, said)


def _pss_mb(process):
    try:
        return process.memory_full_info().pss / 1e6
    except psutil.Error:
        return 0


def median(measures):
    return sorted(measures)[len(measures) // 2]
