"""What the tasks of τ-bench and of its successor have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentgauge.model.evidence import Evidence
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding, Task, UserBrief
from agentgauge.model.tools import Action, Toolset
from agentgauge.model.trace import StepKind
from agentgauge.support.digests import data_digest, file_digest
from agentgauge.support.output import listed
from agentgauge.support.plugins import CHECKS

_ROUND_SEC = 600  # the benchmarks limit steps, not time


class BenchmarkUser(UserBrief):
    """Both benchmarks end a conversation at a stop word, without passing the message on."""

    drops_text_beside_stop = True


class OutputsSaid(Check):
    """Each text appears in an answer, ignoring case and the answer's commas."""

    reads_workspace = False

    value: list[str]
    beside_calls: bool = False  # text in a message with a tool call counts too

    async def verify(self, evidence: Evidence) -> Finding:
        answers = evidence.remains.answers
        if self.beside_calls:
            outputs = (step.content for step in evidence.steps if step.kind is StepKind.OUTPUT)
            answers = list(dict.fromkeys([*outputs, *answers]))
        said = [answer.lower().replace(",", "") for answer in answers]
        if missing := [text for text in self.value if not any(text.lower() in answer for answer in said)]:
            detail = Reason("no answer says {missing}", missing=listed(missing))
            return Finding(False, detail, "\n".join(self.value), "\n\n".join(answers))
        return Finding(True)


def files_digest(files: Iterable[Path]) -> str:
    return data_digest([(file.name, file_digest(str(file))) for file in sorted(files)])


@dataclass(frozen=True, slots=True)
class Domain:
    """What the tasks of one domain, such as retail, share."""

    folder: Path
    policy: str
    tools: Toolset
    sources: Sequence[Path]  # other parts of the checkout that reveal answers
    counts_text_beside_calls: bool = False

    def task(
        self,
        name: object,
        user: UserBrief,
        actions: Sequence[Action],
        outputs: Sequence[str],
        assertions: Sequence[str] = (),
        tags: Sequence[str] = (),
    ) -> Task:
        """The reward is all or nothing, so the state earns it and the other checks are guards."""
        actions = [action for action in actions if action.tool not in self.tools.final]
        checks = [CHECKS.find("state_equals").model_validate({"type": "state_equals", "actions": actions})]
        if outputs:
            beside = self.counts_text_beside_calls
            checks.append(
                OutputsSaid(type="outputs_said", value=list(outputs), guard=True, beside_calls=beside)
            )
        judged = {"type": "answer_judged", "scope": "messages", "guard": True}
        checks += [
            CHECKS.find("answer_judged").model_validate({**judged, "value": text}) for text in assertions
        ]
        prompts_digest = data_digest([self.policy, user.model_dump(exclude_defaults=True)])
        graded = [check.model_dump(exclude_defaults=True) for check in checks]
        return Task(
            id=f"{self.folder.name}-{name}",
            folder=self.folder,
            prompts=(),
            checks=tuple(checks),
            tags=(self.folder.name, *tags),
            timeout_sec=_ROUND_SEC,
            sources=tuple(source for source in self.sources if source.exists()),
            reference_answer="\n".join([*outputs, *assertions]),
            reference_actions=tuple(actions),
            literal_prompts=True,
            grade_process=False,  # or the score would not be the benchmark's reward
            user=user,
            system_prompt=self.policy,
            tools=self.tools,
            digest=data_digest([prompts_digest, self.tools.digest, graded]),
            fixtures_digest=self.tools.digest,
            prompts_digest=prompts_digest,
        )
