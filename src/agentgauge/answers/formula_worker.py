"""Compares formulas with math-verify, in a process of its own.

SymPy takes a second to import and can compute for ever on a formula such as 9^9^9^9, which only the end of
its process stops. That is started on first use, holds no secrets, and ends when its input closes.
"""

import atexit
import importlib.util
import json
import select
import subprocess
import sys
import threading
from functools import cache, lru_cache
from typing import Any

MISSING = "comparing formulas needs math-verify: pip install 'agentgauge[math]'"
_START_SECONDS = 120
_CPU_SECONDS = 5  # for one comparison; not wall time, so that a busy machine changes no verdict
_LOCK = threading.Lock()


@cache
def is_installed() -> bool:
    return importlib.util.find_spec("math_verify") is not None


@cache
def _worker() -> subprocess.Popen[bytes]:
    # -P keeps this folder's numbers.py from taking the place of the standard module.
    process = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={"PYTHONPATH": ":".join(filter(None, sys.path))},
        bufsize=0,
        start_new_session=True,
    )
    atexit.register(_end, process)
    return process


def _end(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


@lru_cache(maxsize=4096)
def equal(key: str, formula: str) -> bool | None:
    """Whether two formulas in LaTeX mean the same. None where that cannot be worked out."""
    with _LOCK:
        if _worker().poll() is not None:
            _worker.cache_clear()
        process = _worker()
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps([key, formula]).encode() + b"\n")
        is_ready = select.select([process.stdout], [], [], _START_SECONDS)[0]
        if line := is_ready and process.stdout.readline():
            found: bool | None = json.loads(line)
            return found
        _end(process)
        return None


def _serve() -> None:
    import signal

    from math_verify import LatexExtractionConfig, parse, verify

    def parsed(formula: str) -> Any:
        config = [LatexExtractionConfig()]
        return parse(f"${formula}$", config, fallback_mode="no_fallback", parsing_timeout=None)

    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)  # whose signal ends the process
        key, formula = map(parsed, json.loads(line))
        print(json.dumps(verify(key, formula, timeout_seconds=None) if key and formula else None), flush=True)


if __name__ == "__main__":
    _serve()
