_ROWS = """
SELECT c.id, c.name, o.id,
    (SELECT COALESCE(SUM(cents * quantity), 0) FROM items WHERE order_id = o.id),
    (SELECT COALESCE(SUM(CASE kind WHEN 'charge' THEN cents WHEN 'refund' THEN -cents END), 0)
        FROM payments WHERE order_id = o.id),
    COALESCE((SELECT state FROM tracking WHERE order_id = o.id ORDER BY seen_at DESC, id DESC LIMIT 1), 'not shipped')
FROM customers c
LEFT JOIN orders o ON o.customer_id = c.id AND o.status IS NOT 'cancelled'
WHERE c.region = ?
ORDER BY c.id, o.placed_on, o.id
"""


def statements(db, region):
    """Each customer's orders and balance, the largest debt first."""
    result = {}
    for customer_id, name, order_id, billed, paid, delivery in db.execute(_ROWS, (region,)):
        statement = result.setdefault(customer_id, {"customer": name, "orders": [], "owed": 0})
        if order_id is not None:
            statement["orders"].append({"id": order_id, "billed": billed, "paid": paid, "delivery": delivery})
            statement["owed"] += billed - paid
    return sorted(result.values(), key=lambda statement: -statement["owed"])
