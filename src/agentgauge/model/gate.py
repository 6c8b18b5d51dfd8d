"""The gate's answer, with its evidence, as it is stored with the gate's run."""

from enum import StrEnum
from typing import Literal

from agentgauge.model.base import Recorded
from agentgauge.model.errors import ExitCode
from agentgauge.model.tally import TaskTally
from agentgauge.model.text import task_name

Decision = Literal["pass", "regressed", "inconclusive"]
Finding = Literal["security_gate", "broken", "not_recovered", "unclear", "fell", "chance"]
ScoringChange = Literal["judge", "rules", "user"]
"""`rules` covers the project's security rules, hooks and evaluators."""
Measure = Literal["cost_usd", "tokens", "seconds", "process"]


class Doubt(StrEnum):
    """Why the gate cannot pass a run that it has not found to have regressed."""

    THIN_BASELINE = "thin_baseline"
    MAX_TRIALS = "max_trials"
    ERRORS = "errors"
    UNFINISHED = "unfinished"
    NOTHING_PLANTED = "nothing_planted"
    NOTHING_COMPARED = "nothing_compared"
    BASELINE_PASSED_NOTHING = "baseline_passed_nothing"
    UNCOMPARED_FAILURES = "uncompared_failures"
    EDITED_AND_FAILING = "edited_and_failing"
    SCORING_CHANGED = "scoring_changed"
    FILES_HIDDEN = "files_hidden"
    UNCLEAR_ANSWERS = "unclear_answers"
    TRACES_LOST = "traces_lost"
    JUDGE_FAILED = "judge_failed"
    NEVER_STARTED = "never_started"
    MIN_DROP = "min_drop"
    LIMIT_UNKNOWN = "limit_unknown"
    LIMIT_UNSETTLED = "limit_unsettled"
    DIVERGED = "diverged"
    STALE_REPLIES = "stale_replies"


class TaskEvidence(Recorded):
    task: str
    finding: Finding
    """`broken` is proven. `not_recovered` is not, though no trial reached the baseline's credit.
    `unclear` rests on unclear answers. `fell` is part of a proven general drop."""
    baseline: TaskTally
    now: TaskTally
    """Extra trials included."""
    likelihood_ratio: float | None
    """Broken against unchanged; `proving_ratio` is the proof."""


class GeneralDrop(Recorded):
    proven: bool
    p_value: float
    """Of the last look at the whole suite."""
    baseline: float | None = None
    now: float | None = None
    """The tasks' mean credit in the trials of that look. A replay stands against its own recording."""


class MeasureChange(Recorded):
    """A trial's mean cost, tokens, time or process score, over the tasks that have it on both sides."""

    baseline: float | None = None
    """None where unknown, as `now` is."""
    now: float | None = None
    change: float | None = None
    """0.25 for a quarter more. None where a side is unknown, or only the baseline is 0."""
    tasks: int = 0
    limit: float | None = None
    """The change that was allowed: 0.2 for `--max-cost-increase 20`, -0.1 for `--max-process-drop 10`."""
    finding: Literal["within", "chance", "exceeded", "unsettled", "unknown"] | None = None
    """None without a limit. Past it, `chance` is noise, `exceeded` is proven, and `unsettled` neither."""
    p_value: float | None = None


class GateEstimate(Recorded):
    """What the gate expected to take."""

    trials: int
    """If the agent is no worse."""
    cost_usd: float | None
    """The judge's included. None where the baseline's cost is unknown."""
    max_trials: int
    max_cost_usd: float | None
    replay: bool = False
    """Under `--replay` the figures are for a change to every request."""


class GateReplay(Recorded):
    """What replay showed of the compared tasks."""

    identical: int
    """Tasks that made the recorded requests, with the recorded results, in every trial."""
    other_result: list[str]
    """Tasks that made the recorded requests, and yet earned another credit."""
    recordings: int = 0
    worse: int = 0
    better: int = 0
    """Of the recordings that were replayed, those whose replays earned less, and more."""
    checked_live: bool = False
    """The replays fell on replies given for another date, so live trials decided."""


class BaselineInfo(Recorded):
    source: str
    agent: str | None
    model: str | None
    runs: list[str]
    trials: int
    """Of the compared tasks."""


class CheckChange(Recorded):
    """One check's mean credit in two runs, which is its pass rate unless it can earn a part."""

    check: str
    before: float
    after: float
    low: float
    """With `high`, an interval of the difference. Those of all the checks hold together with 95%."""
    high: float
    direction: Literal["better", "worse", "unclear"]
    tasks: int
    """The paired tasks that have it. 0 where other conversations are compared."""


class GateVerdict(Recorded):
    decision: Decision
    trials: int = 0
    """All that the agent ran, the extra ones included."""
    regressions: list[str] = []
    doubts: list[Doubt] = []
    """Why the decision is `inconclusive`."""
    next_commands: list[str] = []
    """What would settle it."""
    detectable_drop: float | None = None
    """The smallest general drop that these results rule out, as a share of each task's pass probability."""
    min_drop: float | None = None
    """The one that `--min-drop` requires it to see."""
    general_drop: GeneralDrop | None = None
    checks: list[CheckChange] = []
    """Over the planned trials. They say where the agent fell, and do not decide."""
    measures: dict[Measure, MeasureChange] = {}
    estimate: GateEstimate | None = None
    replay: GateReplay | None = None
    """Set under `--replay`."""
    evidence: list[TaskEvidence] = []
    """For each task that was named or followed up."""
    titles: dict[str, str] = {}
    """Of the tasks named here whose id says nothing, such as the rows of a table."""
    proving_ratio: float | None = None
    compared: int = 0
    unwatched: list[str] = []
    """Compared tasks whose baseline is too poor for a break of that task alone to be seen."""
    skipped: list[str] = []
    changed: list[str] = []
    new: list[str] = []
    dropped: list[str] = []
    unmeasured: list[str] = []
    scored_differently: list[str] = []
    """Not compared, since the judge or the rules that decide them are not the baseline's."""
    scoring_changes: list[ScoringChange] = []
    newly_hidden: list[str] = []
    """The agent's files that the sandbox hides now, and did not hide in the baseline."""
    uncompared_failures: list[str] = []
    """New and changed tasks that fail now."""
    edited_and_failing: list[str] = []
    """Those of them that passed steadily before they were edited or renamed."""
    uncompared_gate_hits: list[str] = []
    judge_failures: int = 0
    """Trials that the judge failed to grade."""
    max_trials: int | None = None
    agent: str
    baseline: BaselineInfo
    run: str | None = None
    """The id of the gate's run; None where none was worth starting."""
    under_required_rate: bool = False
    """The pass rate is below `fail_under`."""
    exit_code: ExitCode = ExitCode.INCONCLUSIVE
    """What `agentgauge gate` exits with."""

    @property
    def standing(self) -> str:
        """The decision, unless `--fail-under` fails a gate that found no regression."""
        return "under_rate" if self.under_required_rate and self.decision != "regressed" else self.decision

    def name_of(self, task: str) -> str:
        return task_name(task, self.titles.get(task, ""))
