"""One line of a history file, as `cc eval` or agentgauge wrote it."""

from typing import Annotated, NotRequired, Self

from pydantic import ConfigDict, Field, NonNegativeInt, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from agentgauge.model.base import Recorded, Share
from agentgauge.model.run import Scoring
from agentgauge.model.tally import TaskTally, credits_of
from agentgauge.model.validation import explain

# A task's entry in the file's own shape. Plain dictionaries, because a long history holds millions of them.
ResultEntry = TypedDict(
    "ResultEntry",
    {
        "id": str,
        "pass": NotRequired[bool | None],
        "passed": NotRequired[NonNegativeInt],
        "trials": NotRequired[Annotated[int, Field(ge=0, le=1_000_000)]],
        "gated": NotRequired[NonNegativeInt],
        "outcomes": NotRequired[list[Share]],
        "digest": NotRequired[str],
        "formerDigests": NotRequired[list[str]],
        "unsettled": NotRequired[bool],
    },
)


class HistoryLine(Recorded):
    """Other keys are ignored. `cc eval` writes those down to `dry_run`."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, allow_inf_nan=False)

    ran_at: str | int | float | None = None
    label: str | None = None
    passed: NonNegativeInt | None = None
    total: NonNegativeInt | None = None
    pass_rate: Share | None = None
    results: list[ResultEntry] = Field(default_factory=list)
    per_task: dict[str, bool] | None = None
    dry_run: bool | None = None
    run_id: str | None = None
    agent: str | None = None
    agent_digest: str | None = None
    agent_version: str | None = None
    environment_digest: str = ""
    model: str | None = None
    suite: str | None = None
    whole_suite: bool | None = None
    """False where only some tasks were chosen."""
    scoring: Scoring = Field(default_factory=Scoring)
    judged: bool = False
    """The judge decided a check."""
    checks: dict[str, dict[str, list[Share]]] = Field(default_factory=dict)
    """By task and check, what each trial earned, where the run has several checks."""
    traced: bool = False
    hidden_files: list[str] | None = None
    replayed: bool = False
    """Some of its model's replies came from another run."""
    choices: dict[str, str] = Field(default_factory=dict)
    injection: str | None = None
    """As in the run's manifest."""
    siblings: list[dict[str, str]] = Field(default_factory=list)
    """The choices of the other runs of its matrix."""
    status: str | None = None
    spoiled: bool = False
    """The run had errors, did not finish, or its agent never started."""
    skipped: list[str] = Field(default_factory=list)
    """Tasks that `gate --quick` left out."""
    gate: str | None = None
    """The decision, where the run was a gate's."""

    @model_validator(mode="after")
    def _require_results(self) -> Self:
        if self.per_task and not self.results:
            self.results = [{"id": task, "pass": passed} for task, passed in self.per_task.items()]
        if not self.results and self.pass_rate is None and (self.passed is None or self.total is None):
            raise ValueError("not a run: it has neither `results` nor `passRate`")
        return self

    @property
    def counts(self) -> tuple[int, int]:
        """Passed and total."""
        passed = (
            sum(bool(result.get("pass")) for result in self.results) if self.passed is None else self.passed
        )
        return passed, len(self.results) if self.total is None else self.total

    @property
    def rate(self) -> float:
        if self.pass_rate is not None:
            return self.pass_rate
        passed, total = self.counts
        return passed / total if total else 0.0

    @property
    def verdicts(self) -> dict[str, bool]:
        """Whether each task passed, leaving out those that errors or an interruption left undecided."""
        return {
            result["id"]: bool(result.get("pass")) for result in self.results if not result.get("unsettled")
        }

    @property
    def digests(self) -> dict[str, set[str]]:
        """Of every task, as `TaskInfo.digests`; empty where unknown."""
        return {
            result["id"]: {result.get("digest", ""), *result.get("formerDigests", ())} - {""}
            for result in self.results
        }

    def is_same_agent(self, other: "HistoryLine") -> bool | None:
        """Whether both ran the same version of an agent in the same way. None where that is unknown."""
        if (self.agent_digest, self.choices) != (other.agent_digest, other.choices):
            return False
        if len({self.environment_digest, other.environment_digest} - {""}) > 1:
            return False
        return (
            self.agent_version == other.agent_version if self.agent_version and other.agent_version else None
        )

    def tallies(self) -> list[TaskTally]:
        return [_tally(result) for result in self.results]


def _tally(result: ResultEntry) -> TaskTally:
    trials = result.get("trials", 1)
    passed = min(trials, result.get("passed", trials * bool(result.get("pass"))))
    # Outcomes are written only where some trial earned partial credit.
    outcomes = result.get("outcomes") or [1.0] * passed + [0.0] * (trials - passed)
    return TaskTally.from_credits(result["id"], credits_of(outcomes, passed), gated=result.get("gated", 0))


TaskMeasures = dict[str, list[Annotated[float, Field(ge=0, le=1e15)] | None]]
"""A value for each trial, under names such as `cost_usd`."""


class MeasuredLine(Recorded):
    measures: dict[str, TaskMeasures] = Field(default_factory=dict)


def why_invalid(error: ValidationError) -> str:
    if (first := error.errors()[0])["type"] == "json_invalid":
        return "not valid JSON: " + str(first["ctx"]["error"]).replace("line 1 ", "")
    _, cause = next(explain(error, HistoryLine))
    return cause
