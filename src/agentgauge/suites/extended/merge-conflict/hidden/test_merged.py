from pathlib import Path

from notify import sending
from notify.digest import send_digests
from notify.settings import SETTINGS

EMAIL = {"email": "a@example.com", "prefers_sms": True}
SMS = {"email": "b@example.com", "prefers_sms": True, "phone": "555-0100"}


def test_both_channels_with_their_limits():
    outbox = []
    assert [sending.deliver(user, "x" * 3000, outbox=outbox) for user in (EMAIL, SMS)] == [True, True]
    assert outbox == [("email", "a@example.com", "x" * 2000), ("sms", "555-0100", "x" * 160)]


def test_emails_follow_the_settings(monkeypatch):
    monkeypatch.setitem(SETTINGS, "signature", " - the team")
    monkeypatch.setitem(SETTINGS, "max_length", 8)
    outbox = []
    sending.deliver(EMAIL, "Hi", outbox=outbox)
    assert outbox == [("email", "a@example.com", "Hi - the")]


def test_the_digest_skips_those_who_unsubscribed():
    outbox, users = [], [EMAIL | {"unsubscribed": True}, SMS | {"unsubscribed": True}, SMS]
    assert send_digests(outbox, users, ["one", "two"]) == 1
    assert outbox == [("sms", "555-0100", "one; two")]


def test_what_main_removed_stays_removed():
    assert not Path("notify/limits.py").exists()
    assert not hasattr(sending, "send")


def test_the_incoming_migration_is_renumbered():
    migrations = {path.name: path.read_text() for path in sorted(Path("migrations").iterdir())}
    assert list(migrations) == ["001_users.sql", "002_unsubscribed.sql", "003_phone.sql"]
    assert "COLUMN phone" in migrations["003_phone.sql"]
