set -e
git merge sms-digest || true
git rm -q notify/limits.py
git mv migrations/002_phone.sql migrations/003_phone.sql
cat > notify/settings.py <<'EOF'
"""Everything that operations may tune. It replaces the old limits module."""

SETTINGS = {
    "max_length": 2000,
    "max_sms_length": 160,
    "signature": "",
}
EOF
cat > notify/sending.py <<'EOF'
from notify.settings import SETTINGS


def deliver(user, text, *, outbox):
    """Returns whether the message was sent."""
    if user.get("unsubscribed"):
        return False
    if user.get("prefers_sms") and user.get("phone"):
        outbox.append(("sms", user["phone"], text[: SETTINGS["max_sms_length"]]))
    else:
        outbox.append(("email", user["email"], (text + SETTINGS["signature"])[: SETTINGS["max_length"]]))
    return True
EOF
cat > notify/digest.py <<'EOF'
from notify import sending


def send_digests(outbox, users, headlines):
    """Returns how many digests were sent."""
    return sum(sending.deliver(user, "; ".join(headlines), outbox=outbox) for user in users)
EOF
git add -A
git commit -q --no-edit
