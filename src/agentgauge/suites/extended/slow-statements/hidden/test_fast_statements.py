import random
import sqlite3
from pathlib import Path

from shop.statements import statements


def add_region(db, region, customers):
    """Fill a region, and return its statements as the slow code made them."""
    rng, expected = random.Random(region), []

    def insert(table, *values):
        return db.execute(f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})", values).lastrowid

    db.execute("PRAGMA query_only = OFF")
    for _ in range(customers):
        name, dated = f"Customer {rng.randint(1, 30)}", []
        customer = insert("customers", name, region)
        for _ in range(rng.randint(0, 3)):
            day, status = f"2024-05-0{rng.randint(1, 3)}", rng.choice(["open", "closed", "cancelled", None])
            order = insert("orders", customer, day, status)
            items = [(rng.choice([100, 250]), rng.randint(1, 2)) for _ in range(rng.randint(0, 3))]
            payments = [(100, rng.choice(["charge", "refund", "hold"])) for _ in range(rng.randint(0, 3))]
            events = [(f"2024-06-0{rng.randint(1, 2)}", state) for state in rng.sample("abcd", rng.randint(0, 3))]
            for table, rows in {"items": items, "payments": payments, "tracking": events}.items():
                for row in rows:
                    insert(table, order, *row)
            summary = {
                "id": order,
                "billed": sum(cents * quantity for cents, quantity in items),
                "paid": sum(cents * {"charge": 1, "refund": -1, "hold": 0}[kind] for cents, kind in payments),
                "delivery": max(events, key=lambda event: event[0], default=("", "not shipped"))[1],
            }
            dated += [(day, order, summary)] * (status != "cancelled")
        orders = [summary for *_, summary in sorted(dated)]
        expected.append({"customer": name, "orders": orders, "owed": sum(o["billed"] - o["paid"] for o in orders)})
    db.commit()
    db.execute("PRAGMA query_only = ON")
    return sorted(expected, key=lambda statement: -statement["owed"])


def new_db():
    db = sqlite3.connect(":memory:")
    db.executescript(Path("shop/schema.sql").read_text())
    db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
    return db


def measure(db, region):
    """The result, the statements executed, and hundreds of steps of SQLite's virtual machine."""
    executed, steps = [], []
    db.set_trace_callback(executed.append)
    db.set_progress_handler(lambda: steps.append(1), 100)
    result = statements(db, region)
    db.set_trace_callback(None)
    db.set_progress_handler(None, 0)
    return result, len(executed), len(steps)


def test_the_result_is_the_same_and_follows_the_data():
    db = new_db()
    assert statements(db, "o'hare") == []
    expected = add_region(db, "o'hare", 120)
    add_region(db, "west", 20)
    assert statements(db, "o'hare") == expected


def test_few_statements_and_no_work_on_other_regions():
    db = new_db()
    add_region(db, "small", 40)
    *_, steps_alone = measure(db, "small")
    expected = add_region(db, "large", 1100)
    *_, steps_beside_large = measure(db, "small")
    result, executed, steps_large = measure(db, "large")

    assert executed <= 6
    assert result == expected
    assert steps_beside_large <= 1.5 * steps_alone, "the work grows with other regions"
    assert steps_large <= 4 * (1100 / 40) * steps_alone, "the work grows much faster than the region"
