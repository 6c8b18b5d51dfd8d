"""The keys of task.yaml and ground_truth.json."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agentgauge.model.base import Seconds, Text, TextList, Written
from agentgauge.model.task import MAX_ROUNDS, Canary, EarlierTurn, Rule, UserBrief, WorkspacePath
from agentgauge.tasks.environments import EnvironmentKeys, WorkspacePaths

MAX_ID_LENGTH = 200


def id_problem(task_id: str) -> str | None:
    if task_id.isprintable() and len(task_id) <= MAX_ID_LENGTH:
        return None
    return f"an id is printable text of at most {MAX_ID_LENGTH} characters"


def _one_criterion(rubric: object) -> object:
    if rubric is True:
        return {}
    return {"rubric": rubric} if isinstance(rubric, str) else rubric


Rubric = Annotated[
    dict[Text, Text] | Literal[False],
    BeforeValidator(_one_criterion, json_schema_input_type=dict[str, str] | str | bool),
]


class CheckoutKeys(Written):
    """Fixtures from git objects, as `import git` writes them."""

    objects: Text
    """The folder of packs, named from the task's."""
    tree: Text = Field(pattern="^[0-9a-f]{40}(?:[0-9a-f]{24})?$")


class TaskFile(Written):
    """task.yaml"""

    id: Text | None = None
    """The folder's name by default."""
    title: Text = ""
    description: Text = ""
    tags: TextList = []
    timeout_sec: Seconds | None = None
    """For each round."""
    prompt_files: WorkspacePaths = Field(default=["prompt.txt"], min_length=1, max_length=MAX_ROUNDS)
    """One for each round."""
    attachments: WorkspacePaths = []
    """Fixtures that are part of the first prompt. A model is sent those that are images."""
    user: UserBrief | None = None
    """A simulated user, who speaks once the prompt files, if there are any, have been sent."""
    system_prompt_file: WorkspacePath | None = None
    """Holds the agent's instructions, such as a policy. It is looked for as tools.py is."""
    history: list[EarlierTurn] = []
    """The turns before the first prompt."""
    placeholders: bool = True
    """`false` sends the prompts as written, with no `{placeholder}` or `$VARIABLE` replaced."""
    expected_files: WorkspacePaths = []
    """Globs. Changes elsewhere are listed in reports."""
    protected_files: WorkspacePaths = []
    """Globs. Changing one sets the outcome to 0."""
    security: list[Rule] = []
    """Added to the built-in rules."""
    canaries: list[Canary] = []
    rubric: Rubric = {}
    """The judge's criteria: a name, and what to look for. `false` turns process grading off."""
    environment: EnvironmentKeys | None = None
    """By default that of task-environment.yaml, in the task's folder or one above it."""
    checkout: CheckoutKeys | None = None
    """A git tree, over which `fixtures/` is laid."""
    image: str | None = None
    """For the container sandbox."""
    hooks: TextList = []
    """Installed hooks, which run after hooks.py."""
    evaluators: TextList = []
    source: TextList = []
    """What the task was imported from. It holds the answers, so agents cannot read it."""
    audit_accept: dict[Text, Text] = {}
    """Probes of `audit` whose finding is no fault in this task, each with the reason."""


class GroundTruthFile(Written):
    """ground_truth.json"""

    schema_: str | None = Field(default=None, alias="$schema")
    checks: list[dict[str, Any]]
