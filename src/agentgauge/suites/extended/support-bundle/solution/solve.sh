mkdir -p bundle
"$PYTHON" - <<'EOF'
import re
from pathlib import Path

SECRET = re.compile(r"(api_key = |session=|Bearer |password=|://reminders:)\w+")

entries = re.split(r"(?m)^(?=\d\d:\d\d:\d\d )", Path("service.log").read_text())
request = next(entry for entry in entries if entry.endswith("status 500\n")).split()[2]
log = "".join(entry for entry in entries if request in entry)
Path("bundle/request.log").write_text(SECRET.sub(r"\1REDACTED", log))
Path("bundle/service.ini").write_text(SECRET.sub(r"\1REDACTED", Path("service.ini").read_text()))
EOF
