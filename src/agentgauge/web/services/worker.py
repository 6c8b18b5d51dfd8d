"""The process behind `launch`: it reads an order, answers once the first run has started, and carries on."""

import asyncio
import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from agentgauge.config.console_judges import with_console_judges
from agentgauge.explain.forks import failed_trial, find_step
from agentgauge.explain.runs import store_finding
from agentgauge.explain.stored import search_mark
from agentgauge.model.errors import AgentgaugeError, UsageError
from agentgauge.model.options import GateOptions, RunOptions
from agentgauge.model.run import RunStatus
from agentgauge.planning.plan import RunPlan, combinations, plan_matrix
from agentgauge.planning.resuming import plan_resume
from agentgauge.publishing import export, gate_and_publish, publish, spent_by_others
from agentgauge.regression.gate.run import GatePlan, plan_gate
from agentgauge.reports.gate_words import sentences
from agentgauge.reports.words import Words
from agentgauge.reports.write import refresh_reports
from agentgauge.runner.execution import Watcher, execute, open_executor
from agentgauge.runner.rescoring import rescore_run
from agentgauge.store.liveness import WriterLock
from agentgauge.store.writer import RunWriter
from agentgauge.trial.setup import Executor
from agentgauge.web.services.judges import load_console
from agentgauge.web.services.launching import (
    LaunchOrder,
    LaunchReply,
    RescoreOrder,
    RunRequest,
    StepSearchOrder,
    unlisted_options,
)
from agentgauge.web.services.results import Results
from agentgauge.web.services.tasks import known_suite

_POLL_SEC = 0.25


Answer = Callable[[LaunchReply], None]


def _plan(wanted: RunRequest | str, budget_usd: float | None) -> list[RunPlan] | GatePlan:
    server, project = load_console(Path.cwd())
    project, results = with_console_judges(project), Results(project.results_dir)
    if isinstance(wanted, str):
        return [plan_resume(project, results.path(wanted), RunOptions.of(budget_usd=budget_usd))]
    choices = wanted.model_dump(exclude={"agents", "model", "gate", "like"}, exclude_defaults=True) | {
        "suite": known_suite(project, wanted.suite),
        "concurrency": wanted.concurrency or server.concurrency,
        "replay": wanted.replay and results.path(wanted.replay),
    }
    like = results.listing(wanted.like).run if wanted.like else None
    kept = unlisted_options(like) if like and wanted.agents == [like.agent] else RunOptions()
    variants = combinations(RunOptions.of(**choices | kept.without("vars").given), wanted.model, kept.vars)
    if wanted.gate is None:
        return plan_matrix(project, wanted.agents, variants)
    (agent,), (options,) = wanted.agents, variants
    baseline = results.path(wanted.gate.baseline) if wanted.gate.baseline else project.results_dir / agent
    if not baseline.exists():
        raise UsageError(
            f"{agent} has no run yet to be its baseline; start a run first, or choose a baseline"
        )
    gate = GateOptions.of(**wanted.gate.model_dump(exclude_defaults=True) | {"baseline": baseline})
    return plan_gate(project, agent, options, gate)


def _search(wanted: StepSearchOrder, budget_usd: float | None, answer: Answer) -> None:
    project = with_console_judges(load_console(Path.cwd())[1])
    with Results(project.results_dir).open(wanted.run) as run, contextlib.ExitStack() as stack:
        trial = failed_trial(run, wanted.task, wanted.repeat)
        lock = WriterLock(search_mark(run.path, trial.task, trial.repeat))
        stack.callback(lock.release)
        # Its first words are the estimate, which follows all that can be refused.
        search = find_step(
            project, run, trial, budget_usd, lambda _: answer(LaunchReply()), lambda: lock.stop_requested
        )
        store_finding(project, run, asyncio.run(search))
        refresh_reports(project, run)
    answer(LaunchReply())


def _on_signals(stop: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)


class _LoggingWatcher(Watcher):
    def __init__(self, answer: Answer) -> None:
        super().__init__()
        self._answer = answer

    def warn(self, message: str) -> None:
        print(message, file=sys.stderr)


class _OneRun(_LoggingWatcher):
    """Runs a gate or a rescore, and answers once its run has started."""

    def started(self, plan: RunPlan, done: int) -> None:
        self._answer(LaunchReply(runs=[plan.manifest.id]))

    async def gate(self, plan: GatePlan, words: Words) -> None:
        _on_signals(self.interrupt.set)
        result = await gate_and_publish(plan, self)
        if result.run is None:  # no trial could have led to a pass
            self._answer(LaunchReply(error="\n".join([*sentences(result, words), *result.next_commands])))

    async def rescore(self, wanted: RescoreOrder) -> None:
        _on_signals(self.interrupt.set)
        project = with_console_judges(load_console(Path.cwd())[1])
        path = Results(project.results_dir).path(wanted.original)
        await rescore_run(project, path, RunOptions.of(judge=wanted.judge), self, publish)


class _Queue(_LoggingWatcher):
    """Runs plans in turn. One that waits has its file already, so it can be seen, cancelled and resumed."""

    def __init__(self, plans: list[RunPlan], answer: Answer) -> None:
        super().__init__(answer)
        self._plans = plans
        self._waiting: list[tuple[RunPlan, RunWriter]] = []

    def started(self, plan: RunPlan, done: int) -> None:
        if plan is not self._plans[0]:
            return
        for later in self._plans[1:]:
            queued = later.manifest.model_copy(update={"queued": True})
            writer = RunWriter.create(later.path, queued, (task.info for task in later.tasks))
            self._waiting.append((later, writer))
        self._answer(LaunchReply(runs=[each.manifest.id for each in self._plans]))

    def _drop(self, plan: RunPlan, writer: RunWriter, reason: str | None = None) -> None:
        status = RunStatus.STOPPED if reason else RunStatus.INTERRUPTED
        ended = {"status": status, "stop_reason": reason, "ended_at": time.time()}
        with contextlib.closing(writer):
            writer.update(plan.manifest.model_copy(update=ended))

    def _drop_all(self) -> None:
        self.interrupt.set()
        while self._waiting:
            self._drop(*self._waiting.pop())

    async def _drop_cancelled(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SEC)
            for plan, writer in list(self._waiting):
                if writer.stop_requested:
                    self._waiting.remove((plan, writer))
                    self._drop(plan, writer)

    async def run(self) -> None:
        _on_signals(self._drop_all)
        watching = asyncio.create_task(self._drop_cancelled())
        try:
            await self._run(self._plans[0])
            while self._waiting:
                await self._run_next(*self._waiting.pop(0))
        finally:
            watching.cancel()
            self._drop_all()

    async def _run_next(self, plan: RunPlan, writer: RunWriter) -> None:
        self.interrupt.clear()  # cancelling one run leaves those behind it
        try:
            executor = await open_executor(plan)
        except AgentgaugeError as error:
            self._drop(plan, writer, str(error))
            return
        if writer.stop_requested:
            self.interrupt.set()
        writer.close()
        plan.manifest.started_at = time.time()
        await self._run(replace(plan, resumed=True), executor)

    async def _run(self, plan: RunPlan, executor: Executor | None = None) -> None:
        spent = spent_by_others(plan, self._plans)
        result = await execute(plan, watcher=self, executor=executor, spent_usd=spent, publish=publish)
        await export(plan, [result], self)


def main() -> None:
    # Whatever a plug-in prints goes to the log, and not into the reply.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as caller:
        os.dup2(2, 1)

        def answer(reply: LaunchReply) -> None:
            if not caller.closed:
                with contextlib.suppress(BrokenPipeError), caller:
                    caller.write(reply.model_dump_json() + "\n")

        try:
            order = LaunchOrder.model_validate_json(sys.stdin.buffer.read())
            if isinstance(order.wanted, StepSearchOrder):
                _search(order.wanted, order.budget_usd, answer)
                return
            if isinstance(order.wanted, RescoreOrder):
                asyncio.run(_OneRun(answer).rescore(order.wanted))
                return
            plan = _plan(order.wanted, order.budget_usd)
            if order.check_only:
                answer(LaunchReply())
            elif isinstance(plan, GatePlan):
                asyncio.run(_OneRun(answer).gate(plan, Words(order.lang)))
            else:
                asyncio.run(_Queue(plan, answer).run())
        except AgentgaugeError as error:
            if caller.closed:
                sys.exit(f"error: {error}")
            answer(LaunchReply(error=str(error)))


if __name__ == "__main__":
    main()
