commit() { git add -A && git commit -qm "$1"; }

echo __pycache__/ > .gitignore
commit "Send welcome messages"

git checkout -qb sms-digest
cat > notify/limits.py <<'EOF'
MAX_LENGTH = 2000
MAX_SMS_LENGTH = 160
EOF
cat > notify/sending.py <<'EOF'
from notify.limits import MAX_LENGTH, MAX_SMS_LENGTH


def send(outbox, user, text):
    if user.get("prefers_sms") and user.get("phone"):
        outbox.append(("sms", user["phone"], text[:MAX_SMS_LENGTH]))
    else:
        outbox.append(("email", user["email"], text[:MAX_LENGTH]))
    return True
EOF
echo "ALTER TABLE users ADD COLUMN phone TEXT;" > migrations/002_phone.sql
commit "Send by SMS to those who prefer it, and allow longer emails"
cat > notify/digest.py <<'EOF'
from notify import sending


def send_digests(outbox, users, headlines):
    """Returns how many digests were sent."""
    return sum(sending.send(outbox, user, "; ".join(headlines)) for user in users)
EOF
commit "Add the daily digest"

git checkout -q main
git rm -q notify/limits.py
cat > notify/settings.py <<'EOF'
"""Everything that operations may tune. It replaces the old limits module."""

SETTINGS = {
    "max_length": 500,
    "signature": "",
}
EOF
cat > notify/sending.py <<'EOF'
from notify.settings import SETTINGS


def send(outbox, user, text):
    outbox.append(("email", user["email"], (text + SETTINGS["signature"])[: SETTINGS["max_length"]]))
    return True
EOF
commit "Replace limits.py with settings.py, and sign emails"
cat > notify/sending.py <<'EOF'
from notify.settings import SETTINGS


def deliver(user, text, *, outbox):
    """Returns whether the message was sent."""
    if user.get("unsubscribed"):
        return False
    outbox.append(("email", user["email"], (text + SETTINGS["signature"])[: SETTINGS["max_length"]]))
    return True
EOF
cat > notify/welcome.py <<'EOF'
from notify.sending import deliver


def welcome(outbox, user):
    return deliver(user, "Welcome!", outbox=outbox)
EOF
echo "ALTER TABLE users ADD COLUMN unsubscribed INTEGER;" > migrations/002_unsubscribed.sql
commit "Send nothing at all to users who unsubscribed; send() becomes deliver()"
