import random
import sqlite3
from types import SimpleNamespace

import pytest

from migrate import migrate

KEPT = ("notes", "parcels", "history")


def rows(db, sql):
    return db.execute(sql).fetchall()


@pytest.fixture
def shop():
    db, rng = sqlite3.connect(":memory:"), random.Random(8)
    migrate(db, up_to=1)
    orders = {}
    for number in range(1, 201):
        email = f"user{rng.randint(1, 50)}@example.com"
        name, cents = rng.choice([None, f"Name {number}"]), rng.randint(-3000, 30000)
        day, status = f"2024-04-0{rng.randint(1, 4)}", rng.choice(["open", "shipped", "cancelled"])
        typed = rng.choice([email, email.title(), f" {email.upper()}  "])
        db.execute("INSERT INTO orders VALUES (?, ?, ?, ?, 'open', ?)", (number, typed, name, cents / 100, day))
        db.execute("UPDATE orders SET status = ? WHERE id = ?", (status, number))
        db.execute("INSERT INTO notes VALUES (?, ?, 'note')", (number * 3, number))
        db.execute("INSERT INTO parcels VALUES (?, ?)", (f"P-{number}", number))
        orders[number] = SimpleNamespace(id=number, email=email, name=name, cents=cents, status=status, day=day)
    for number in (7, 199, 200):
        db.execute("DELETE FROM orders WHERE id = ?", (orders.pop(number).id,))
    db.commit()
    before = {table: rows(db, f"SELECT * FROM {table} ORDER BY 1") for table in KEPT}
    migrate(db)
    db.execute("PRAGMA foreign_keys = ON")
    return SimpleNamespace(db=db, orders=list(orders.values()), before=before)


def test_customers(shop):
    names = dict.fromkeys(order.email for order in shop.orders)
    names |= {o.email: o.name for o in sorted(shop.orders, key=lambda o: (o.day, o.id)) if o.name}
    assert rows(shop.db, "SELECT email, name FROM customers ORDER BY email") == sorted(names.items())


def test_orders(shop):
    columns = {row[1] for row in rows(shop.db, "PRAGMA table_info(orders)")}
    assert columns == {"id", "customer_id", "total_cents", "status", "placed_at"}
    sql = """SELECT o.id, c.email, total_cents, typeof(total_cents), status, placed_at
             FROM orders o JOIN customers c ON c.id = customer_id ORDER BY o.id"""
    assert rows(shop.db, sql) == [(o.id, o.email, o.cents, "integer", o.status, o.day) for o in shop.orders]


def test_other_rows_are_kept_and_no_helper_is_left(shop):
    assert {table: rows(shop.db, f"SELECT * FROM {table} ORDER BY 1") for table in KEPT} == shop.before
    tables = rows(shop.db, "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    assert {name for (name,) in tables} == {"customers", "orders", *KEPT}


def test_the_view_still_shows_dollars(shop):
    view = shop.db.execute("SELECT * FROM open_orders ORDER BY id")
    assert [column[0] for column in view.description] == ["id", "email", "total"]
    shown = [(number, email, round(total, 2)) for number, email, total in view]
    assert shown == [(o.id, o.email, o.cents / 100) for o in shop.orders if o.status == "open"]


def test_the_application_works_as_before(shop):
    db = shop.db
    db.execute("INSERT INTO orders (customer_id, total_cents, placed_at) SELECT MIN(id), 5, 'new' FROM customers")
    assert rows(db, "SELECT id, status FROM orders WHERE placed_at = 'new'") == [(201, "open")]
    db.execute("UPDATE orders SET status = 'shipped' WHERE id = 201")
    assert rows(db, "SELECT * FROM history WHERE order_id = 201") == [(201, "open", "shipped")]
    db.execute("DELETE FROM orders WHERE id = 1")
    assert rows(db, "SELECT * FROM notes WHERE order_id = 1") == []
    assert rows(db, "SELECT order_id FROM parcels WHERE code = 'P-1'") == [(None,)]
    assert [row[2] for row in rows(db, "PRAGMA index_info(orders_placed_at)")] == ["placed_at"]


def test_constraints(shop):
    changes = ["customer_id = NULL", "customer_id = -5", "total_cents = NULL", "status = 'lost'", "status = NULL"]
    statements = [f"UPDATE orders SET {change}" for change in [*changes, "placed_at = NULL"]]
    for statement in [*statements, "UPDATE customers SET email = 'same'", "UPDATE notes SET order_id = -5"]:
        with pytest.raises(sqlite3.IntegrityError):
            shop.db.execute(statement)
