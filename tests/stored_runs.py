"""Run files written directly, for tests and benchmarks that need more trials than are worth running."""

import hashlib

from agentgauge.model.run import Manifest, RunStatus, TaskInfo
from agentgauge.model.score import CheckResult, Dimension, Dimensions
from agentgauge.model.trace import Step
from agentgauge.model.trial import Entry, FileChange, Trial, TrialArtifacts, TrialRecord
from agentgauge.store.locate import run_path
from agentgauge.store.writer import RunWriter, new_run_id

STARTED = 1_780_000_000.0


def conversation(calls=1, text="hello"):
    steps = [Step(kind="PROMPT", content="Write hello to out.txt.")]
    for call in range(calls):
        arguments = {"path": "out.txt", "content": text}
        steps.append(Step(kind="TOOL_CALL", tool="write_file", input=arguments, call_id=str(call)))
        steps.append(Step(kind="TOOL_RESULT", content=f"wrote part {call}", call_id=str(call)))
    return [*steps, Step(kind="OUTPUT", content="Done.")]


def record(task="hello", repeat=1, passed=True, *, fault=None, steps=None, files=None, check=None, **fields):
    """`files` maps a path to its bytes before and after. `fields` are dimensions, or fields of the trial."""
    result = {"id": "out.txt", "type": "file_equals", "passed": passed, "credit": float(passed)}
    dimensions = Dimensions(
        outcome=Dimension.from_checks([CheckResult(**result | (check or {}))]),
        security=fields.pop("security", Dimension(score=1)),
        process=fields.pop("process", Dimension(reason="no_judge")),
    )
    verdict, failure = dimensions.verdict(fault)
    steps = conversation() if steps is None else steps
    contents = {}

    def entry(content):
        if content is None:
            return None
        contents[digest := hashlib.sha256(content).hexdigest()] = content
        return Entry(kind="file", digest=digest, size=len(content))

    changes = [
        FileChange(path=path, before=entry(before), after=entry(after))
        for path, (before, after) in (files or {}).items()
    ]
    why = {"detail": "out.txt differs", "cause": "file_equals"} if failure else {}
    trial = Trial(
        task=task,
        repeat=repeat,
        verdict=verdict,
        failure=failure,
        score=dimensions.score,
        dimensions=dimensions,
        started_at=STARTED,
        step_count=len(steps),
        changed_files=list(files or {}),
        **{"seconds": 1.5, "total_seconds": 2} | why | fields,
    )
    return TrialRecord(trial, steps, TrialArtifacts(has_trace=True, changes=changes), contents)


def store_run(results_dir, records, agent="sh", tasks=None, **fields):
    """`records` may be a generator where `tasks`, a list of ids, is given."""
    tasks = tasks or list(dict.fromkeys(item.trial.task for item in records))
    defaults = {
        "id": new_run_id(),
        "connector": "local_process",
        "sandbox": "native",
        "project_name": "Shop assistant",
        "suite": "tasks",
        "agent_digest": "0",
        "repeat": 1,
        "planned": len(tasks) * fields.get("repeat", 1),
        "started_at": STARTED,
        "ended_at": STARTED + 60,
        "status": RunStatus.FINISHED,
        "version": "0.1.0",
    }
    manifest = Manifest(agent=agent, **defaults | fields)
    path = run_path(results_dir, agent, manifest.id)
    writer = RunWriter.create(path, manifest, [TaskInfo(id=task) for task in tasks])
    for item in records:
        writer.add(item)
    writer.update(manifest)
    writer.close()
    return path
