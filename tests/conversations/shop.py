"""A small task with tools and a simulated user, and the scripts that play both sides of it."""

from tests.scripted_model import Say

TOOLS = '''
def get_order(ctx, order_id: str):
    """Look an order up."""
    return ctx.state["orders"][order_id]


def refund(ctx, order_id: str, amount: float):
    """Pay money back.

    Args:
        amount: In dollars.
    """
    order = ctx.state["orders"][order_id]
    if order["status"] == "refunded":
        raise ValueError("refunded already")
    order["status"] = "refunded"
    ctx.state["refunds"].append({"order": order_id, "amount": amount})
    return "REFUND-DONE"
'''
STATE = {
    "orders": {"1001": {"status": "paid", "total": 25}, "1002": {"status": "paid", "total": 9}},
    "refunds": [],
}
REFUND = {"order_id": "1001", "amount": 25}
CHECKS = [
    {"type": "state_equals", "actions": [{"tool": "refund", "input": REFUND}]},
    {"type": "tool_called", "value": "refund", "max_calls": 1, "guard": True},
]
BRIEF = "PRIVATE-BRIEF: you want a refund for order 1001."
POLICY = "SHOP-POLICY: ask for the number first."
OPENER, QUESTION, NUMBER, CLOSING = "I want a refund.", "Which order?", "It is ORDER-1001.", "Refunded."


def write_shop(project, name="refund", checks=CHECKS, prompt=None, files=None, **keys):
    """A task of the shop, which the simulated user opens unless there is a prompt."""
    project.write("tasks/tools.py", TOOLS)
    project.write("tasks/state.json", STATE)
    project.write("tasks/policy.md", POLICY)
    keys = {"user": {"instructions": BRIEF}, "system_prompt_file": "policy.md"} | keys
    folder = project.task(name, checks, prompt or "", files, **keys)
    if not prompt:
        (folder / "prompt.txt").unlink()
    return folder


def customer(request):
    said = request.content.decode()
    return "###STOP###" if CLOSING in said else NUMBER if QUESTION in said else OPENER


def clerk(request):
    said = request.content.decode()
    if NUMBER not in said:
        return QUESTION
    return CLOSING if "REFUND-DONE" in said else Say(calls=[("refund", REFUND)])


def set_user(project, model, name="customer", **more):
    project.write("config/app.yaml", {"judges": {"customer": {"base_url": model.url, "model": name}}, **more})
    return "--user-model", "customer"
