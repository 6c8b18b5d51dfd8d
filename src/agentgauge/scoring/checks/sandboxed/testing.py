"""Runs pytest and takes the results from its hooks, since the exit code and output can be forged."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import io
import os
import re
import sys
import time
from typing import Any

import pytest

from agentgauge.scoring.checks.sandboxed.collector import ResultCollector
from agentgauge.scoring.checks.sandboxed.harness import Report, reason, run_in_child

# They only warn, and collect garbage for longer than many tests take.
_UNUSED_PLUGINS = ("unraisableexception", "threadexception")
_BAD_SET_UP = re.compile(
    r"(?:unrecognized arguments|Missing required plugins|'minversion' requires|Unknown config option).*"
)
_ERROR_LINE = re.compile(r"(?m)^(?:INTERNALERROR> )?([\w.]+: .*)")
_PRELOADED = (
    "unittest",
    "pdb",
    "_pytest.unittest",
    "_pytest.skipping",
    "_pytest.helpconfig",
    "_pytest.warnings",
)
_MUST_FAIL = """
import unittest, pytest
def test_assert(): assert False
def test_raises():
    with pytest.raises(KeyError): pass
def test_approx(): assert 1 == pytest.approx(2)
class TestMethods(unittest.TestCase):
    def test_equal(self): self.assertEqual(1, 2)
    def test_true(self): self.assertTrue(False)
    def test_raises(self): self.assertRaises(KeyError, int)
"""


def main(job: Report) -> Report:
    # Import these before the workspace is on the path, and only once for all mutants.
    for name in _PRELOADED:
        importlib.import_module(name)
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    folders = [os.path.abspath(folder) for folder in job["python_path"] if os.path.isdir(folder)]
    job["installed_in"] = [folder for folder in sys.path if folder not in folders]
    job["own_modules"] = {name.partition(".")[0] for folder in folders for name in os.listdir(folder)} & set(
        job["task_modules"]
    )
    job["pinned"] = {"pytest", "unittest", "__main__"} | (_load_plugins(job) - set(job["task_modules"]))
    if "mutants" in job:
        return _try_mutants(job)
    report = run_in_child(lambda: _run(job), job["timeout_sec"])
    # The code under test can make an installed module look missing.
    if report.get("missing_module") and importlib.util.find_spec(report["missing_module"]):
        del report["missing_module"]
    return report


def _load_plugins(job: Report) -> set[str]:
    """Import the environment's plug-ins, and keep pytest from finding others. Gives their top modules."""
    installed = list(importlib.metadata.distributions(path=job["installed_in"]))
    search = importlib.metadata.distributions
    importlib.metadata.distributions = lambda **where: search(**where) if where else installed
    if os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        return set()
    points = [point for package in installed for point in package.entry_points if point.group == "pytest11"]
    for point in points:
        if re.split("[.:]", point.value)[0] in job["own_modules"]:
            continue  # the workspace is itself a plug-in, which only the tests' process may import
        try:
            point.load()
        except Exception as error:  # no fault where the task's config turns it off
            job["bad_plugin"] = f"the pytest plug-in {point.name!r} cannot be loaded: {error!r}"
    return {re.split("[.:]", point.value)[0] for point in points}


def _try_mutants(job: Report) -> Report:
    def run_on(changed: dict[str, str], timeout_sec: float) -> Report:
        for path, text in {**job["right"], **changed}.items():
            # A test that compares the source with a copy would reject every mutant. Make it fail here too.
            comment = "\n# " + os.urandom(4).hex() + "\n" if path.endswith(".py") else ""
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            with open(path, "x", encoding="utf-8") as file:
                file.write(text + comment)
        return run_in_child(lambda: _run(job, "--exitfirst"), timeout_sec)

    try:
        started = time.monotonic()
        first = run_on({}, job["timeout_sec"])
        if "failed" in first or "broken" in first:
            return first
        mutant_timeout = min(job["timeout_sec"], 5 + 20 * (time.monotonic() - started))
        runs = [run_on({path: text}, mutant_timeout) for path, text in job["mutants"]]
        # Again, for tests that pass only on their first run.
        if "failed" in (last := run_on({}, job["timeout_sec"])):
            return last
    except OSError as error:
        return {"failed": reason("the tests changed the code that they test: {error}", error=error)}
    return {"survivors": [index for index, run in enumerate(runs) if "failed" not in run]}


def _run(job: Report, *options: str) -> Report:
    collector = ResultCollector(job)
    for target in job["targets"]:
        if not os.path.exists(target.partition("::")[0]):
            return {"failed": reason("{path} does not exist", path=target)}
    _import_from_workspace(job["python_path"], job["pinned"])
    _rewrite_tests_on_import(collector)
    root = collector.owner.root
    arguments = [
        *("-c", job["config"] or os.devnull, f"--rootdir={root}", f"--confcutdir={root}"),
        *("--assert=plain", "--tb=no", "-qq", "--disable-warnings", "--maxfail=0", *options),
        *("-o", f"cache_dir={collector.canary}.cache"),
        *(f"-pno:{name}" for name in _UNUSED_PLUGINS),
    ]
    if not job["by_testpaths"]:
        arguments += [os.path.join(root, target) for target in job["targets"]]
    if job["by_name"]:
        arguments.append("--continue-on-collection-errors")
    if "mutants" not in job:
        with open(collector.canary, "w", encoding="utf-8") as file:
            file.write(_MUST_FAIL)
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        try:
            pytest.main(arguments, plugins=[collector])
        except BaseException as error:
            if "bad_plugin" in job and not collector.configured and not collector.owner.agent_raised(error):
                return {"broken": job["bad_plugin"]}
            if not collector.tests:
                collector.stop("pytest", error)
    if not (collector.started or collector.stopped):
        output = stderr.getvalue()
        complaint = (_BAD_SET_UP.findall(output) or _ERROR_LINE.findall(output) or [output.strip()])[-1]
        cause = reason("pytest cannot use the task's config: {error}", error=complaint[:500])
        is_agents = job["agents_conftest"] or (
            not _BAD_SET_UP.search(output) and _agents_code_ran(collector, output)
        )
        return {"failed" if is_agents else "broken": cause}
    return collector.report()


def _agents_code_ran(collector: ResultCollector, stderr: str) -> bool:
    files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    files += re.findall(r'File "(.+)", line', stderr)
    return any(file and collector.owner.agent_wrote(file) for file in files)


def _import_from_workspace(folders: list[str], pinned: set[str]) -> None:
    folders = [os.path.abspath(folder) for folder in folders if os.path.isdir(folder)]
    sys.path[:0] = folders
    # The tests must get the workspace's `calendar.py`, not the module that pytest happened to import.
    for folder in folders:
        for name in os.listdir(folder):
            module = name[:-3] if name.endswith(".py") else name
            is_module = module != name or os.path.isfile(os.path.join(folder, name, "__init__.py"))
            if is_module and module in sys.modules and module not in pinned:
                for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == module]:
                    del sys.modules[loaded]


def _rewrite_tests_on_import(collector: ResultCollector) -> None:
    loader = importlib.machinery.SourceFileLoader
    compile_plainly = loader.source_to_code

    def source_to_code(self: Any, data: Any, path: Any, *more: Any, **options: Any) -> Any:
        if not collector.is_test_code(path):
            return compile_plainly(self, data, path, *more, **options)
        return collector.detector.compile(importlib.util.decode_source(data), path)

    loader.source_to_code = source_to_code  # type: ignore[method-assign]
