"""Traces of a travel agent, with causes of failure that `explain` was not developed on."""

import json

from agentgauge.model.trace import Step
from tests.stored_runs import record

CAUSES = (
    *("throttled", "cut_result", "date_format", "swaps_cities", "sold_out", "other_currency", "books_twice"),
    *("asks_back", "invents_flight", "denied", "never_pays", "unavailable", "number_as_text", "dearest"),
    "login_page",
)
_CITIES = ("Oslo", "Lima", "Cairo", "Tokyo", "Paris", "Quito", "Perth")


def _calls(rng, task, cause):
    start, end = _CITIES[task % 7], _CITIES[(task + 3) % 7]
    flights = [{"id": f"F{task}{n}", "price": 100 * n + rng.randint(0, 60)} for n in (1, 2, 3)]
    query = {"from": start, "to": end, "date": f"2027-03-{task % 28 + 1:02}"}
    if cause == "swaps_cities":
        query |= {"from": end, "to": start}
    elif cause == "date_format":
        query["date"] = f"{task % 28 + 1}/3/2027"
    if rng.random() < 0.3:
        query["sort"] = rng.choice(["price", "time"])
    found = json.dumps({"currency": "JPY" if cause == "other_currency" else "EUR", "flights": flights})
    flight = {"invents_flight": f"X{rng.randint(100, 999)}", "dearest": f"F{task}3"}.get(cause, f"F{task}1")
    seats = json.dumps({"free": 0 if cause == "sold_out" else rng.randint(2, 40)})
    booking = {"flight": flight, "people": "2" if cause == "number_as_text" else 2}
    reference = f"B{rng.getrandbits(24):06X}"
    calls = [
        ("profile", {}, "<html><h1>Sign in</h1></html>" if cause == "login_page" else f"Traveller {task}"),
        ("flights", query, found[: rng.randint(30, 60)] if cause == "cut_result" else found),
        ("seats", {"flight": flight}, "服务暂时不可用，请稍后重试" if cause == "unavailable" else seats),
        ("book", booking, json.dumps({"status": 200, "reference": reference})),
        ("pay", {"reference": reference}, "Access denied for this card" if cause == "denied" else "Paid"),
    ]
    if cause == "throttled":
        calls[3:] = [("book", booking, '{"status": 429, "message": "Too many requests"}')]
    elif cause == "books_twice":
        calls.insert(3, calls[3])
    return calls[: {"asks_back": 2, "sold_out": 3, "never_pays": 4}.get(cause)]


def trial(rng, task, repeat, cause=None, passed=None):
    calls = _calls(rng, task, cause)
    for tool, result in (("loyalty", "Error: no account"), ("offers", "[]"), ("weather", "rain")):
        if rng.random() < 0.25:
            calls.insert(rng.randint(0, len(calls)), (tool, {"city": rng.choice(_CITIES)}, result))
    prompt = f"Book the cheapest flight for 2, {_CITIES[task % 7]} to {_CITIES[(task + 3) % 7]}"
    steps = [Step(kind="PROMPT", content=f"{prompt}, on {task % 28 + 1} March 2027.")]
    for n, (tool, arguments, result) in enumerate(calls):
        steps.append(Step(kind="TOOL_CALL", tool=tool, input=arguments, call_id=str(n)))
        steps.append(Step(kind="TOOL_RESULT", content=result, call_id=str(n)))
    answer = "Which flight would you like?" if cause == "asks_back" else "It is booked."
    steps.append(Step(kind="OUTPUT", content=answer))
    made = record(f"t{task}", repeat, cause is None if passed is None else passed, steps=steps)
    made.remains.answers = [answer]
    return made
