"""Turns commits into tasks: runs the tests before and after each, and keeps the tests that it fixes."""

import asyncio
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentgauge.audit.attempts import NotApplicableError, write_attempt
from agentgauge.audit.facts import TaskFacts
from agentgauge.audit.mutations import mutated_reference
from agentgauge.config.project import Project
from agentgauge.importers.drafts import TaskDraft, write_tasks
from agentgauge.importers.git.commits import Commit, LeftOutError, Repository, split_changes
from agentgauge.importers.git.drafting import STORE, Candidate, task_id
from agentgauge.importers.git.other_environment import other_environment
from agentgauge.importers.git.python_environment import ProposedEnvironment, merged, python_environments
from agentgauge.importers.git.python_project import build_projects
from agentgauge.importers.git.python_requirements import python_version
from agentgauge.importers.git.python_sources import PythonSources
from agentgauge.importers.git.trials import DraftTrials, Observed
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.options import RunOptions
from agentgauge.model.task import Task
from agentgauge.sandbox.dependencies.installers import OWN_VERSION, Installer
from agentgauge.sandbox.recognition import has_code_name
from agentgauge.scoring.checks.named_tests import RunOfTests
from agentgauge.support.output import one_line, quantity, unwritable
from agentgauge.support.project_layout import belongs_to_tests
from agentgauge.support.temporary import TemporaryFolder
from agentgauge.support.untrusted_files import write_inside
from agentgauge.tasks.checkouts import check_out, store_tree

_LACKS_A_PACKAGE = re.compile(r"No module named|could not import|FixtureLookupError|async def function")
_PACKAGING = re.compile(
    r"(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|tox\.ini|Pipfile)$|requirements.*\.txt$|\.lock$"
)
# A busy machine must not fail a right solution.
_TIMEOUT_FACTOR, _SHORTEST_TIMEOUT_SEC = 10, 120


@dataclass(frozen=True)
class ImportOptions:
    tests: Sequence[str] = ()
    dependencies: Sequence[str] = ()
    python: str | None = None
    test_command: str | None = None
    report: str = "junit.xml"
    setup: str | None = None
    timeout_sec: float = 600
    sandbox: str | None = None
    keep_weak: bool = False
    force: bool = False


@dataclass(frozen=True)
class CommitResult:
    commit: Commit
    task: str | None  # the id, where there is one
    detail: str
    fault: bool = False  # of the network or the machine, so worth another try
    notes: Sequence[str] = ()


class _Importer:
    def __init__(
        self, repository: Repository, out: Path, options: ImportOptions, trials: DraftTrials
    ) -> None:
        self._repository, self._out, self._options, self._trials = repository, out, options, trials
        self._slots = asyncio.Semaphore(min(os.cpu_count() or 1, 8))

    async def result_of(self, commit: Commit) -> CommitResult:
        name = task_id(self._repository, commit)
        if (self._out / name / "ground_truth.json").exists() and not self._options.force:
            return CommitResult(commit, name, "was there already")
        async with self._slots:
            candidate = None
            try:
                candidate = await asyncio.to_thread(self._candidate, commit)
                draft, detail = await self._validated(candidate)
            except (LeftOutError, UsageError, TrialError) as error:
                fault = isinstance(error, TrialError) and error.failure is Failure.INFRA_ERROR
                return CommitResult(
                    commit, None, one_line(str(error), 700), fault, candidate.notes if candidate else ()
                )
            store_tree(self._repository.folder, candidate.tree, self._out / STORE)
            write_tasks([draft], self._out, replace=self._options.force)
        return CommitResult(commit, name, detail, notes=candidate.notes)

    def _check_out(self, commit: str) -> tuple[str, Path]:
        tree, store = self._repository.tree(commit), self._trials.folder / STORE
        store_tree(self._repository.folder, tree, store)
        return tree, check_out(store, tree)

    def _candidate(self, commit: Commit) -> Candidate:
        changes = self._repository.changes(commit)
        code, tests, docs = split_changes(changes, lambda path: self._repository.is_shipped(commit, path))
        if not self._repository.description(commit):
            raise LeftOutError("it has no message to be the prompt")
        tree, checkout = self._check_out(commit.parents[0])
        is_python = any(test.path.endswith(".py") for test in tests) or next(checkout.rglob("test*.py"), None)
        if not (is_python or self._options.test_command):
            raise LeftOutError("its tests are not Python's; say how to run them with --test-command")
        return Candidate(self._repository, commit, tree, checkout, changes, code, tests, docs)

    async def _environments(self, candidate: Candidate) -> Iterator[ProposedEnvironment]:
        options, checkout = self._options, candidate.checkout
        other = await asyncio.to_thread(other_environment, checkout, options.setup, candidate.commit.time)
        if options.test_command and not any(change.path.endswith(".py") for change in candidate.code):
            return iter([ProposedEnvironment(other)])
        python = options.python or python_version(checkout, OWN_VERSION)
        proposals = self._python_environments(candidate, python, await self._trials.installer(python))
        return (each._replace(keys=each.keys | other) if options.setup else each for each in proposals)

    def _python_environments(
        self, candidate: Candidate, python: str, installer: Installer
    ) -> Iterator[ProposedEnvironment]:
        commit, checkout = candidate.commit, candidate.checkout
        version = self._repository.version(commit.parents[0])
        sources = self._sources(commit.parents[0], checkout)
        projects = build_projects(installer, checkout, sources, version, python)
        candidate.generated = {path: text for each in projects for path, text in each.generated.items()}
        if any(_PACKAGING.search(change.path) for change in candidate.changes):
            checkout = self._check_out(commit.id)[1]
            sources = self._sources(commit.id, checkout)
            projects = merged(projects, build_projects(installer, checkout, sources, version, python))
        day, more = commit.time.date(), self._options.dependencies
        yield from python_environments(installer, checkout, sources, projects, python, day, more)

    def _sources(self, commit: str, checkout: Path) -> PythonSources:
        """A member of a uv workspace inherits the sources and the lock file of the workspace's root."""
        manifests = self._repository.files_above(commit, "pyproject.toml")
        with TemporaryFolder() as scratch:
            for path, content in (manifests | self._repository.files_above(commit, "uv.lock")).items():
                write_inside(scratch.path, path, content)
            return PythonSources(checkout, [(scratch.path / path).parent for path in manifests])

    def _check(self) -> dict[str, Any]:
        options = self._options
        common = {"id": "tests", "hidden": "hidden", "timeout_sec": options.timeout_sec}
        if options.test_command:
            return {"type": "junit", **common, "run": options.test_command, "report": options.report}
        return {"type": "pytest", **common}

    async def _load(self, candidate: Candidate) -> Task:
        # The names are not known yet, and any check will do to load the folder.
        draft = await asyncio.to_thread(candidate.draft, {"type": "file_exists", "path": "hidden"})
        return await asyncio.to_thread(self._trials.load, draft)

    async def _first_run(self, candidate: Candidate, check: dict[str, Any]) -> tuple[Task, Observed]:
        """Runs the tests after the commit, in the smallest environment that has what its tests import."""
        environments = await self._environments(candidate)
        best: tuple[ProposedEnvironment, Observed] | None = None
        problem: TrialError | None = None
        while best is None or _lacks_a_package(candidate, best[1].run):
            try:
                if (proposal := await asyncio.to_thread(next, environments, None)) is None:
                    break
                candidate.keys["environment"], candidate.notes = proposal
                seen = await self._trials.observe(await self._load(candidate), check)
            except TrialError as error:
                if error.failure is Failure.INFRA_ERROR:
                    raise
                problem = problem or error
                continue
            if best is None or len(seen.run.passed) > len(best[1].run.passed):
                best = proposal, seen
        if best is None:
            raise problem or LeftOutError("no environment could be made")
        candidate.keys["environment"], candidate.notes = best[0]
        return await self._load(candidate), best[1]

    async def _with_docs_if_needed(
        self, candidate: Candidate, check: dict[str, Any], without: Observed
    ) -> tuple[Task, Observed]:
        """Adds the commit's documentation to the solution if more tests pass with it."""
        code = candidate.code
        candidate.code = [*code, *candidate.docs]
        seen = await self._trials.observe(task := await self._load(candidate), check)
        if seen.run.passed > without.run.passed:
            return task, seen
        candidate.code = code
        return await self._load(candidate), without

    async def _validated(self, candidate: Candidate) -> tuple[TaskDraft, str]:
        trials, check = self._trials, self._check()
        survey = dict(check)
        if not self._options.test_command:
            survey["path"] = list(self._options.tests) or candidate.pytest_paths()
        task, observed = await self._first_run(candidate, survey)
        if candidate.docs and (not observed.run.passed or _own_failures(candidate, observed.run)):
            task, observed = await self._with_docs_if_needed(candidate, survey, observed)
        after, record = observed
        # A doctest in the code may be reworded or moved by a right solution.
        passed = {name for name in after.passed if check["type"] != "pytest" or _in_a_test_file(name)}
        if not passed:
            raise LeftOutError(f"no test passes after it: {_first_problem(candidate, after)}")
        steps = math.ceil(record.trial.total_seconds * _TIMEOUT_FACTOR / _SHORTEST_TIMEOUT_SEC)
        check["timeout_sec"] = survey["timeout_sec"] = steps * _SHORTEST_TIMEOUT_SEC
        before = (await trials.observe(task, survey, trials.no_solution)).run
        if not (fixed := passed - before.passed):
            problem = _own_failures(candidate, after)
            raise LeftOutError(
                "no test goes from failing to passing" + (f"; {problem[0]}" if problem else "")
            )

        # Run both sides again as the check will, to drop flaky tests.
        check |= {"must_pass": sorted(fixed), "must_still_pass": sorted(passed - fixed)}
        task, again = await self._with_least_code(candidate, check)
        idle = await trials.observe(task, check, trials.no_solution)
        fixed = (fixed & again.run.passed) - idle.run.passed
        kept = passed & before.passed & again.run.passed & idle.run.passed
        if not fixed:
            raise LeftOutError("the tests that it mends did not fail and pass the same way twice")
        check |= {"must_pass": sorted(fixed), "must_still_pass": sorted(kept)}
        if not self._options.keep_weak:
            await self._reject_weak_tests(TaskFacts(task, idle.record, again.record), check)
        detail = f"{quantity(len(fixed), 'test')} to mend, {len(kept)} guarded"
        if unsteady := len(passed) - len(fixed) - len(kept):
            detail += f", {unsteady} dropped as unsteady"
        return await asyncio.to_thread(candidate.draft, check), detail

    async def _reject_weak_tests(self, facts: TaskFacts, check: dict[str, Any]) -> None:
        """Tries the wrong solutions that `audit` would."""
        try:
            mutants = await asyncio.to_thread(mutated_reference, facts)
        except NotApplicableError:
            return
        # Most fail the few tests that are to be mended, which pytest can run alone.
        stages = [check | {"must_still_pass": []}] * (check["type"] == "pytest") + [check]
        for number, mutant in enumerate(mutants):
            folder = self._trials.folder / f".{facts.task.id}-{number}"
            solution = write_attempt(mutant, facts.task, folder)
            for stage in stages:
                seen = await self._trials.observe(facts.task, stage, solution)
                if not seen.run.passed.issuperset(stage["must_pass"] + stage["must_still_pass"]):
                    break
            else:
                wrong = mutant.what.removeprefix("the reference, but ").rstrip(",")
                raise LeftOutError(f"its tests also pass {wrong}; --keep-weak keeps it")

    async def _with_least_code(self, candidate: Candidate, check: dict[str, Any]) -> tuple[Task, Observed]:
        """Leaves settings and data out of the solution, unless a test needs them."""
        everything = candidate.code
        sources = [
            change
            for change in everything
            if has_code_name(change.path) and not change.path.endswith((".pyi", ".d.ts"))
        ]
        if sources and sources != everything:
            candidate.code = sources
            seen = await self._trials.observe(task := await self._load(candidate), check)
            if seen.run.passed.issuperset(check["must_pass"] + check["must_still_pass"]):
                return task, seen
            candidate.code = everything
        return (task := await self._load(candidate)), await self._trials.observe(task, check)


def _in_a_test_file(test: str) -> bool:
    path, _, name = test.partition("::")
    return belongs_to_tests(path) or (
        path.endswith(".py") and "." not in name.partition("[")[0] and name.lower().startswith("test")
    )


def _own_failures(candidate: Candidate, run: RunOfTests) -> list[str]:
    """The failures in the test files that the commit changed."""
    paths = {test.path for test in candidate.tests}
    return [f"{name}: {text}" for name, text in run.failures.items() if name.partition("::")[0] in paths]


def _first_problem(candidate: Candidate, run: RunOfTests) -> str:
    others = (f"{name}: {text}" for name, text in run.failures.items())
    problems = [
        run.void and f"{run.void} {(run.output or '')[-300:]}",
        *_own_failures(candidate, run),
        *others,
    ]
    return next(filter(None, problems), "none was found")


def _lacks_a_package(candidate: Candidate, run: RunOfTests) -> bool:
    return not run.passed or any(map(_LACKS_A_PACKAGE.search, _own_failures(candidate, run)))


async def import_commits(
    project: Project,
    repository: Repository,
    commits: Sequence[Commit],
    out: Path,
    options: ImportOptions,
    on_result: Callable[[CommitResult], None] = lambda result: None,
) -> list[CommitResult]:
    """Each task is written as soon as it is validated, so an interrupted import can be resumed."""
    for folder in (out, project.work_dir):
        if obstacle := unwritable(folder / STORE):
            raise UsageError(f"cannot write {folder}: {obstacle} is read-only or not a folder")
    project.work_dir.mkdir(parents=True, exist_ok=True)
    results = []
    with TemporaryFolder(".import-", project.work_dir) as scratch:
        trials = DraftTrials(project, RunOptions.of(sandbox=options.sandbox), scratch.path)
        importer = _Importer(repository, out, options, trials)
        pending = [asyncio.ensure_future(importer.result_of(commit)) for commit in commits]
        try:
            for future in pending:
                results.append(await future)
                on_result(results[-1])
        finally:
            for future in pending:
                future.cancel()
            await asyncio.gather(*pending, return_exceptions=True)
            await trials.close()
    return results
