import asyncio
import threading

import pytest

import agentgauge


def writer(call):
    call.trace("TOOL_CALL", tool="write_file", input={"path": "out.txt"})
    (call.workspace / "out.txt").write_text("hello")
    return "done"


async def idler(call):
    await asyncio.sleep(0)


def test_a_function_is_run_gated_compared_and_read_back(project):
    for number in range(8):
        project.task(f"t{number}")
    seen = []
    good = agentgauge.run(writer, project=project.root, repeat=3, on_trial=seen.append)
    assert (good.summary.passed, len(seen), good.report.exists()) == (24, 24, True)
    with agentgauge.open_run("writer", project=project.root) as run:
        trial = next(run.trials())
        assert [step.kind for step in run.steps(trial)] == ["PROMPT", "TOOL_CALL", "OUTPUT"]

    assert agentgauge.gate(writer, project=project.root, baseline=good).decision == "pass"
    broken = agentgauge.gate(idler, project=project.root, baseline=good, name="writer")
    assert broken.decision == "regressed"
    comparison = agentgauge.compare(good, broken.run, project=project.root)
    assert [run.summary.pass_rate for run in comparison.runs] == [1, 0]


def test_it_works_inside_a_running_loop_and_an_async_agent_runs_on_the_callers(project):
    project.task()

    async def main():
        loop = asyncio.get_running_loop()

        async def agent(call):
            assert asyncio.get_running_loop() is loop
            return writer(call)

        return [
            await agentgauge.run_async(agent, project=project.root),
            agentgauge.run(writer, project=project.root),
        ]

    assert [result.summary.passed for result in asyncio.run(main())] == [1, 1]


def test_a_function_that_raises_or_hangs_fails_its_trial_alone(project):
    release = threading.Event()

    def agent(call):
        if call.task_id == "hangs":
            release.wait()
        return {"hello": writer, "exits": lambda call: exit(1)}[call.task_id](call)

    for name in ("exits", "hangs", "hello", "raises"):
        project.task(name, timeout_sec=1 if name == "hangs" else None)
    with agentgauge.run(agent, project=project.root).open() as run:
        assert [trial.failure for trial in run.trials()] == ["agent_error", "timeout", None, "agent_error"]
    release.set()


def test_cancelling_leaves_an_interrupted_run(project):
    project.task()

    async def main():
        started = asyncio.Event()

        async def agent(call):
            started.set()
            await asyncio.Event().wait()

        run = asyncio.create_task(agentgauge.run_async(agent, project=project.root))
        await started.wait()
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run

    asyncio.run(main())
    with agentgauge.open_run("agent", project=project.root) as run:
        assert run.manifest.status == "interrupted"


def test_bad_options_are_usage_errors(project):
    with pytest.raises(agentgauge.UsageError, match="nearest valid key is 'repeat'"):
        agentgauge.run("noop", project=project.root, repeats=2)


@pytest.mark.parametrize(
    ("call", "options", "cause"),
    [
        (agentgauge.run, {"max_trials": -5}, "unknown key 'max_trials'"),
        (agentgauge.run, {"baseline": "b.jsonl"}, "unknown key 'baseline'"),
        (agentgauge.run, {"repeat": 0}, "repeat: should be greater than or equal to 1"),
        (agentgauge.gate, {"baseline": "b.jsonl", "max_trials": -5}, "max_trials: should be greater"),
    ],
)
def test_options_are_checked_as_on_the_command_line(project, call, options, cause):
    project.task()
    with pytest.raises(agentgauge.UsageError, match=cause):
        call(writer, project=project.root, **options)


def test_fail_under_sets_the_exit_code_of_a_run_and_of_a_gate(project):
    project.task()
    project.task("never", checks=[{"type": "answer_equals", "value": "unsaid"}])
    baseline = agentgauge.run(writer, project=project.root, repeat=3, fail_under=60)
    assert (baseline.exit_code(), baseline.exit_code(50)) == (1, 0)

    results = [
        agentgauge.gate(writer, project=project.root, baseline=baseline, fail_under=n) for n in (50, 60)
    ]
    assert [(it.decision, it.under_required_rate, it.exit_code) for it in results] == [
        ("pass", False, 0),
        ("pass", True, 1),
    ]


def test_a_cancelled_run_is_resumed(project):
    project.task()

    async def cancel_after_one_trial():
        options = {"project": project.root, "repeat": 3, "concurrency": 1}
        work = asyncio.create_task(agentgauge.run_async(writer, on_trial=lambda _: work.cancel(), **options))
        await asyncio.wait([work])

    asyncio.run(cancel_after_one_trial())
    with agentgauge.open_run("writer", project=project.root) as run:
        cut_short, done = run.manifest, run.summary.total
    seen = []
    result = agentgauge.run(writer, project=project.root, resume=True, on_trial=seen.append)
    assert (cut_short.status, result.manifest.status) == ("interrupted", "finished")
    assert (result.manifest.id, result.summary.passed) == (cut_short.id, 3)
    assert 0 < len(seen) == 3 - done
