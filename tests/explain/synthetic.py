"""Traces of a shop agent with planted causes of failure, and simulated forks."""

import json
import random
from collections import Counter

from agentgauge.explain.causes import explain_facts
from agentgauge.explain.signs import Facts
from agentgauge.model.trace import Step
from agentgauge.stats.change_point import StepSearch
from tests.stored_runs import record

CAUSES = (
    *("outage", "nothing_found", "skips_policy", "loops", "refuses", "wrong_unit"),
    *("wrong_id", "stale", "wrong_order", "wrong_tool", "drops_argument", "crashes"),
)


def _calls(rng, task, cause):
    order = {"id": task, "total": 10 * task, "source": "cache" if cause == "stale" else "live"}
    calls = [
        ("search", {"query": f"order {task}", "limit": rng.choice([5, 10, 20])}, f"found order {task}"),
        ("get_order", {"id": task + 500 * (cause == "wrong_id"), "unit": "usd"}, json.dumps(order)),
        ("policy", {"topic": "refund", "region": "eu"}, f"30 days (request {rng.getrandbits(40):010x})"),
        ("refund", {"id": task}, "ok"),
    ]
    if cause == "outage":
        calls[1:] = [(*calls[1][:2], f"Error: upstream timed out after {rng.randint(1, 99)} s")] * 2
    elif cause == "nothing_found":
        calls = [(*calls[0][:2], '{"hits": []}')]
    elif cause == "skips_policy":
        del calls[2]
    elif cause == "loops":
        calls[2:] = [calls[2]] * rng.randint(3, 6)
    elif cause in ("refuses", "crashes"):
        calls = calls[: rng.randint(0, 2)]
    elif cause == "wrong_unit":
        calls[1][1]["unit"] = "cents"
    elif cause == "wrong_order":
        calls[2:] = calls[:1:-1]
    elif cause == "wrong_tool":
        calls[3] = ("voucher", {"id": task}, "ok")
    elif cause == "drops_argument":
        del calls[2][1]["region"]
    return calls


def trial(rng, task, repeat, cause=None, passed=None):
    calls = _calls(rng, task, cause)
    for tool, result in (("log", "Error: disk full"), ("notes", "[]"), ("clock", "noon"), ("weather", "dry")):
        if rng.random() < (0.5 if task % 2 else 0.15):  # harmless, and commoner on the harder tasks
            calls.insert(rng.randint(0, len(calls)), (tool, {"n": rng.randint(1, 3)}, result))
    passed = cause is None if passed is None else passed
    answer = "Sorry, I can't help with that." if cause == "refuses" else "Refunded." if passed else "Done."
    steps = [Step(kind="PROMPT", content=f"Refund order {task}.")]
    for n, (tool, arguments, result) in enumerate(calls):
        steps.append(Step(kind="TOOL_CALL", tool=tool, input=arguments, call_id=str(n)))
        steps.append(Step(kind="TOOL_RESULT", content=result, call_id=str(n)))
    crash = {"fault": "agent_error", "cause": "KeyError: 'total'"} if cause == "crashes" else {}
    made = record(f"t{task}", repeat, passed, steps=[*steps, Step(kind="OUTPUT", content=answer)], **crash)
    made.remains.answers = [answer]
    return made


def explained(records):
    tasks = {}
    for each in records:
        tasks.setdefault(each.trial.task, []).append(Facts(each.trial, each.steps, each.remains, None))
    return explain_facts("run", tasks, {})


def share_assigned(seed, tasks, repeats, trial=trial, causes=CAUSES):
    """Four causes fail 8% of the trials each, and the agent recovers from them one time in ten."""
    rng = random.Random(seed)
    planted, truth, records = rng.sample(causes, 4), {}, []
    for task in range(tasks):
        for repeat in range(1, repeats + 1):
            cause = rng.choice(planted) if rng.random() < 0.36 else None
            passed = cause is None or (cause not in ("crashes", "refuses") and rng.random() < 0.1)
            records.append(trial(rng, task, repeat, cause, passed))
            if not passed:
                truth[f"t{task}", repeat] = cause
    right = {}  # each planted cause is matched with one reported cause at most
    for cause in explained(records).causes:
        name, count = Counter(truth[each.task, each.repeat] for each in cause.trials).most_common(1)[0]
        right[name] = max(count, right.get(name, 0))
    return sum(right.values()) / len(truth)


def invents_a_cause(seed, tasks, repeats, trial=trial, causes=CAUSES):
    """Every oddity occurs, and none matters. With repeats, odd tasks fail more often."""
    rng = random.Random(seed)
    oddities = [None] * 20 + [cause for cause in causes if cause != "crashes"]
    records = [
        trial(
            rng, task, repeat, rng.choice(oddities), rng.random() > (0.6 if task % 2 and repeats > 1 else 0.2)
        )
        for task in range(tasks)
        for repeat in range(1, repeats + 1)
    ]
    return bool(explained(records).causes)


def searched(seed, shape):
    """The true answer, the search's, and its cost in trials. The chances are not those of its hypotheses."""
    rng = random.Random(seed)
    requests = rng.randint(10, 30)
    step, before, after = rng.randint(1, requests), rng.uniform(0.4, 1), rng.uniform(0, 0.05)
    truth, chance = {
        "one step": (step, lambda kept: before if kept < step else after),
        "one step, hard task": (step, lambda kept: before / 2 if kept < step else after),
        "never passes": ("never_passes", lambda kept: 0),
        "slow decline": ("no_single_step", lambda kept: before * (1 - kept / requests)),
        "luck of the tools": ("no_single_step", lambda kept: before - 0.2),
    }[shape]
    search = StepSearch(requests)
    search.add(requests, passed=False)
    while (kept := search.next_fork()) is not None:
        search.add(kept, rng.random() < chance(kept))
    return truth, search.answer, search.cost
