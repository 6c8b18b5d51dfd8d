"""Sorts a run's failures by cause, with no model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from agentgauge.explain.contrast import Contrast, Subject, contrasts, fault_behind, likeliest_cause
from agentgauge.explain.signs import FAULT, Facts, Sign, common_signs, task_signs
from agentgauge.model.explanation import Basis, Cause, Citation, Explanation, FailedCheck
from agentgauge.model.reason import Reason, joined
from agentgauge.stats.stratified import Association
from agentgauge.store.reader import RunFile
from agentgauge.support.output import listed

# The chance of inventing a cause is at most their sum.
_ALPHA: dict[Basis, float] = {"same_task": 0.03, "baseline": 0.01, "other_tasks": 0.01}
_CHANGE_ALPHA = 0.05
_MOST_CAUSES, _MOST_CHANGES = 30, 10
_MOST_QUICK_TRIALS, _MOST_QUICK_STEPS = 1000, 30_000  # about a second's work
_EVIDENCE = {
    "same_task": Reason("{a} of {b} trials with it failed, and {c} of {d} without it on the same tasks"),
    "baseline": Reason(
        "{a} of {b} trials with it failed, and {c} of {d} without it, with the baseline's passes"
    ),
    "other_tasks": Reason("{a} of {b} tasks with it failed, and {c} of {d} without it; the tasks differ too"),
}

ByTask = dict[str, list[Facts]]


def is_quick_to_explain(run: RunFile) -> bool:
    is_few = run.summary.total <= _MOST_QUICK_TRIALS
    return is_few and sum(row.step_count for row in run.rows()) <= _MOST_QUICK_STEPS


def read_facts(run: RunFile) -> ByTask:
    tasks: ByTask = defaultdict(list)
    for trial in run.trials():
        # A gate's extra replay repeats a recording, so it is no new evidence.
        if trial.counted and not (trial.extra and trial.replay and trial.replay.is_replayed):
            facts = Facts(trial, run.steps(trial), run.remains(trial), run.recording(trial))
            tasks[trial.task].append(facts)
    return dict(tasks)


def explain_run(run: RunFile, baseline: RunFile | None = None) -> Explanation:
    before = read_facts(baseline) if baseline else {}
    if baseline:  # an edited task is another task
        before = {task: trials for task, trials in before.items() if _is_same_task(task, run, baseline)}
    found = explain_facts(run.manifest.id, read_facts(run), before)
    found.ended_at = run.manifest.ended_at
    if baseline:
        found.baseline, found.changed_setup = baseline.manifest.id, list(_changed_setup(run, baseline))
    return found


def _is_same_task(task: str, run: RunFile, baseline: RunFile) -> bool:
    now, then = run.task(task), baseline.task(task)
    return bool(now and then and (now.digest == then.digest or now.digests & then.digests))


def explain_facts(run_id: str, tasks: ByTask, baseline: ByTask) -> Explanation:
    trials = [trial for group in tasks.values() for trial in group]
    common = common_signs(trials)
    today = [
        Subject(trial, signs, trial.failed, task)
        for task, group in tasks.items()
        for trial, signs in zip(group, task_signs(group, group, () if group[1:] else common), strict=True)
    ]
    both = list(_beside_baseline(tasks, baseline))
    # With repeats, a sign that passing trials share with failing ones has had its fair test already.
    failing = {trial.task for trial in trials if trial.failed}
    cleared = {sign for each in today if not each.is_case and each.stratum in failing for sign in each.signs}

    def holds_across_tasks(sign: Sign) -> bool:
        is_fault = sign.weight == FAULT or sign.kind in ("refusal", "no_answer")
        return sign not in cleared and (is_fault or len(trials) == len(tasks))

    search = _Search(trials)
    search.run("same_task", today)
    if both:
        earlier = (each for each in both if each.is_case or not each.facts.failed)
        search.run("baseline", [each._replace(is_case=each.facts.failed) for each in earlier])
    search.run("other_tasks", today, holds_across_tasks)
    checks: dict[str, list[Citation]] = defaultdict(list)
    for trial in trials:
        for check in trial.failed_checks:
            checks[check].append(trial.cite())
    return Explanation(
        run=run_id,
        trials=len(trials),
        failures=sum(trial.failed for trial in trials),
        causes=sorted(search.causes, key=lambda cause: -cause.count),
        unexplained=len(search.unexplained),
        unexplained_trials=[trial.cite() for trial in search.unexplained],
        failed_checks=[
            FailedCheck(check=check, count=len(cited), trials=cited)
            for check, cited in sorted(checks.items(), key=lambda item: -len(item[1]))
        ],
        changes=list(islice(_changes(both), _MOST_CHANGES)),
    )


class _Search:
    """Takes the likeliest cause, sets aside the trials that show it, and looks again at the rest."""

    def __init__(self, trials: Iterable[Facts]) -> None:
        self.causes: list[Cause] = []
        self.unexplained = dict.fromkeys(trial for trial in trials if trial.failed)

    def run(
        self, basis: Basis, subjects: Sequence[Subject], is_tested: Callable[[Sign], bool] = lambda sign: True
    ) -> None:
        left = [each for each in subjects if not each.is_case or each.facts in self.unexplained]
        while self.unexplained and len(self.causes) < _MOST_CAUSES:
            compared = _one_for_each_task(left) if basis == "other_tasks" else left
            found = contrasts(compared, _ALPHA[basis], lambda sign: sign.kind != "ending" and is_tested(sign))
            # A crash, a limit or a gated rule needs no test. It competes, or its effects would win.
            endings = (sign for each in left if each.is_case for sign in each.signs if sign.kind == "ending")
            if found or basis == "other_tasks":
                found += [Contrast(sign, Association(()), 0.0) for sign, _ in Counter(endings).most_common()]
            if not found:
                return
            best = likeliest_cause(found, left)
            if basis != "other_tasks" and best.sign.kind != "ending":
                best = fault_behind(best, left, _ALPHA[basis]) or best
            self._add(
                basis, best, compared, [each for each in left if each.is_case and best.sign in each.signs]
            )
            left = [each for each in left if best.sign not in each.signs]

    def _add(self, basis: Basis, found: Contrast, compared: Sequence[Subject], cases: list[Subject]) -> None:
        sign = found.sign
        evidence: str = Reason("it ended the trial, or hit a security gate")
        if sign.kind != "ending":
            strata = {each.stratum for each in compared if sign in each.signs}
            table = Counter((sign in each.signs, each.is_case) for each in compared if each.stratum in strata)
            a, c = table[True, True], table[False, True]
            counts = {"a": a, "b": a + table[True, False], "c": c, "d": c + table[False, False]}
            evidence = joined(
                [Reason(_EVIDENCE[basis].code, **counts), _example(sign, cases)], "{first}; {second}"
            )
        self.causes.append(_cause(found, "observed" if sign.kind == "ending" else basis, evidence, cases))
        for each in cases:
            del self.unexplained[each.facts]


def _cause(found: Contrast, basis: Basis, evidence: str, cases: Sequence[Subject]) -> Cause:
    return Cause(
        title=found.sign.title,
        evidence=evidence,
        basis=basis,
        count=len(cases),
        trials=[each.facts.cite(each.signs[found.sign]) for each in cases],
        p_value=None if basis == "observed" else found.p_value,
    )


def _example(sign: Sign, cases: Sequence[Subject]) -> str:
    """The commonest value behind a sign that names none."""
    slot = "error_text" if sign.kind == "error" else sign.kind.partition("_")[0], sign.tool, sign.name
    values = Counter(
        other.value
        for each in cases
        for other, step in each.signs.items()
        if other[:3] == slot and other.value and step == each.signs[sign]
    )
    return (
        Reason("for example: {value}", value=values.most_common(1)[0][0]) if values and not sign.value else ""
    )


def _one_for_each_task(subjects: Sequence[Subject]) -> list[Subject]:
    """Repeats of a task are not independent. A task that ever passed is represented by a pass."""
    by_task = {each.stratum: each for each in sorted(subjects, key=lambda each: not each.is_case)}
    return [each._replace(stratum="") for each in by_task.values()]


def _beside_baseline(tasks: ByTask, baseline: ByTask) -> Iterator[Subject]:
    """The trials of both runs, with today's as the cases."""
    for task, today in tasks.items():
        if before := baseline.get(task):
            # One of the baseline's trials is the norm. It could never be unusual, so it is not compared.
            usual, before = (before[:1], before[1:]) if before[1:] else (before + today, before)
            for n, signs in enumerate(task_signs(trials := before + today, usual)):
                yield Subject(trials[n], signs, n >= len(before), task)


def _changes(both: Sequence[Subject]) -> Iterator[Cause]:
    shown: set[tuple[Facts, int, str]] = set()
    titles: set[str] = set()
    for change in sorted(contrasts(both, _CHANGE_ALPHA), key=lambda each: -each.sign.weight):
        sign = change.sign
        cases = [each for each in both if each.is_case and sign in each.signs]
        # Several signs may describe the same steps.
        places = {
            (each.facts, each.signs[sign], sign.tool if sign.kind == "missing" else "") for each in cases
        }
        if 2 * len(places - shown) > len(places):
            table = Counter((each.is_case, sign in each.signs) for each in both)
            evidence = Reason(
                "in {a} of {b} trials now, of which {failed} failed; in {c} of {d} of the baseline's",
                a=len(cases),
                b=len(cases) + table[True, False],
                failed=sum(each.facts.failed for each in cases),
                c=table[False, True],
                d=table[False, True] + table[False, False],
            )
            shown |= places
            cause = _cause(
                change, "baseline", joined([evidence, _example(sign, cases)], "{first}; {second}"), cases
            )
            if cause.title not in titles:  # a reply that is cut off is also the trial's ending
                titles.add(cause.title)
                yield cause


def _changed_setup(run: RunFile, baseline: RunFile) -> Iterator[str]:
    from agentgauge.planning.versions import changed_parts  # slow to import, and reports do not need it

    then, now = (", ".join(each.summary.models) or each.manifest.model for each in (baseline, run))
    if then and now and then != now:
        yield Reason("the model was {then}, and is {now}", then=then, now=now)
    if (own := run.agent_parts()) and (parts := changed_parts(baseline.agent_parts(), own[0])):
        yield Reason("these parts of the agent changed: {names}", names=listed(parts, spelled=str))
    if run.manifest.scoring.changes_since(baseline.manifest.scoring):
        yield Reason("the judge or the rules changed")
