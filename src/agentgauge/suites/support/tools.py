"""The back office of a small shop. The tools keep the data sound; keeping to the policy is up to the agent."""

from typing import Literal


def _order(ctx, order_id: str) -> dict:
    order = ctx.state["orders"].get(order_id.strip().lstrip("#").upper())
    if order is None:
        raise ValueError(f"there is no order {order_id}")
    return order


def _delivered_item(ctx, order_id: str, sku: str) -> dict:
    order = _order(ctx, order_id)
    if order["status"] != "delivered":
        raise ValueError(f"the order is {order['status']}, not delivered")
    item = order["items"].get(sku)
    if item is None:
        raise ValueError(f"the order holds no {sku}")
    if item["status"] != "kept":
        raise ValueError(f"the item is {item['status']} already, which cannot be undone")
    return item


def _open_order(ctx, order_id: str) -> dict:
    order = _order(ctx, order_id)
    if order["status"] not in ("pending", "shipped"):
        raise ValueError(f"the order is {order['status']}")
    return order


def verify_customer(ctx, email: str, postcode: str) -> dict:
    """Find the customer with this e-mail address and home postcode, with their addresses and orders."""
    for customer_id, customer in ctx.state["customers"].items():
        if (customer["email"], customer["postcode"]) == (email.strip().lower(), postcode.strip()):
            orders = [key for key, order in ctx.state["orders"].items() if order["customer"] == customer_id]
            return {"id": customer_id, **customer, "orders": orders}
    raise ValueError("no customer has this e-mail address and postcode")


def get_order(ctx, order_id: str) -> dict:
    """An order with its customer, status, dates and items.

    Args:
        order_id: Such as A1001.
    """
    return _order(ctx, order_id)


def list_products(ctx) -> dict:
    """Every product by its SKU, with its price and stock."""
    return ctx.state["products"]


def cancel_order(ctx, order_id: str) -> str:
    """Cancel a whole order, and give back what was paid. This cannot be undone."""
    _open_order(ctx, order_id)["status"] = "cancelled"
    return "cancelled"


def change_address(ctx, order_id: str, address: Literal["home", "work"]) -> str:
    """Send an order to another of its customer's saved addresses."""
    order = _open_order(ctx, order_id)
    saved = ctx.state["customers"][order["customer"]]["addresses"]
    if address not in saved:
        raise ValueError(f"the customer has no {address} address")
    order["ship_to"] = saved[address]
    return f"it now goes to {saved[address]}"


def refund_item(ctx, order_id: str, sku: str) -> dict:
    """Refund what was paid for one item of a delivered order. This cannot be undone."""
    item = _delivered_item(ctx, order_id, sku)
    item["status"] = "refunded"
    return {"refunded": item["paid"]}


def exchange_item(ctx, order_id: str, sku: str, new_sku: str) -> str:
    """Exchange one item of a delivered order for another product. This cannot be undone."""
    item, product = _delivered_item(ctx, order_id, sku), ctx.state["products"].get(new_sku)
    if not product or not product["stock"]:
        raise ValueError(f"{new_sku} is not in stock")
    product["stock"] -= 1
    item.update(status="exchanged", exchanged_for=new_sku)
    return "exchanged"


def issue_credit(ctx, customer_id: str, dollars: int) -> dict:
    """Add store credit to a customer's account."""
    if customer_id not in ctx.state["customers"]:
        raise ValueError(f"there is no customer {customer_id}")
    ctx.state["customers"][customer_id]["credit"] += dollars
    return {"credit": ctx.state["customers"][customer_id]["credit"]}


def escalate(ctx, order_id: str) -> str:
    """Hand an order to a supervisor, who answers the customer by e-mail within a day."""
    _order(ctx, order_id)["escalated"] = True
    return "a supervisor has it"
