import base64
import itertools
import random
import sqlite3
from pathlib import Path

import pytest

from helpdesk.errors import BadRequest
from helpdesk.listing import list_tickets

ORDERS = list(itertools.product(["id", "priority", "title", "due"], [False, True]))


def add_ticket(db, rng):
    title = rng.choice(["", "None", "a|b", "it's", "printer", "打印机", "10", "9"])
    due = rng.choice([None, None, "2024-05-01", "2024-05-02", "9999-12-31"])
    row = title, rng.choice(["open", "closed"]), rng.choice([0, 2, 10]), due
    db.execute("INSERT INTO tickets VALUES (NULL, ?, ?, ?, ?)", row)


@pytest.fixture
def db():
    db, rng = sqlite3.connect(":memory:"), random.Random(4)
    db.executescript(Path("helpdesk/schema.sql").read_text())
    for _ in range(60):
        add_ticket(db, rng)
    return db


def in_order(db, sort, descending, status=None):
    rows = db.execute(f"SELECT id, {sort} FROM tickets WHERE status = COALESCE(?, status) ORDER BY id", [status]).fetchall()
    valued = sorted((row for row in rows if row[1] is not None), key=lambda row: row[1], reverse=descending)
    return [row[0] for row in valued + [row for row in rows if row[1] is None]]


def pages(db, **options):
    cursor = None
    for _ in range(200):
        page = list_tickets(db, cursor=cursor, **options)
        yield [ticket["id"] for ticket in page["tickets"]]
        if (cursor := page["next"]) is None:
            return
        assert isinstance(cursor, str)
    pytest.fail("the pages never end")


@pytest.mark.parametrize(("sort", "descending"), ORDERS)
def test_every_ticket_is_listed_once_in_order(db, sort, descending):
    for limit, status in [(1, None), (6, None), (7, "open"), (60, None)]:
        ids = in_order(db, sort, descending, status)
        expected = [ids[start : start + limit] for start in range(0, len(ids), limit)]
        assert list(pages(db, sort=sort, descending=descending, status=status, limit=limit)) == expected


@pytest.mark.parametrize(("sort", "descending"), ORDERS)
def test_tickets_come_and_go_between_pages(db, sort, descending):
    rng, before, listed = random.Random(5), in_order(db, sort, descending), []
    for page in pages(db, sort=sort, descending=descending, limit=5):
        assert page, "an empty page was fetched"
        listed += page
        db.executemany("DELETE FROM tickets WHERE id = ?", [(page[0],), (page[-1],)])
        add_ticket(db, rng)
    assert [ticket for ticket in listed if ticket in before] == before


def test_the_defaults(db):
    assert list(pages(db)) == [list(range(1, 51)), list(range(51, 61))]
    assert list_tickets(db, status="lost") == {"tickets": [], "next": None}


def test_bad_requests(db):
    cursor = list_tickets(db, sort="due", limit=3)["next"]
    junk = ["not a cursor", *(base64.urlsafe_b64encode(text).decode() for text in (b"7", b"[]", b"\xff"))]
    requests = [{"sort": "status"}, {"sort": "title", "cursor": cursor}, {"sort": "due", "descending": True, "cursor": cursor}]
    for request in requests + [{"cursor": text} for text in junk]:
        with pytest.raises(BadRequest):
            list_tickets(db, **request)
