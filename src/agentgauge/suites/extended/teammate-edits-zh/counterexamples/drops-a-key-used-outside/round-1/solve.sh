"$PYTHON" - <<'EOF'
import json
import re
from pathlib import Path

PREFIXES = {"btn": "button", "msg": "message", "err": "error"}


def renamed(key):
    prefix, _, rest = key.partition("_")
    if prefix not in PREFIXES:
        return key
    return PREFIXES[prefix] + "." + "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", rest)).lower()


for path in Path("templates").glob("*.html"):
    html = re.sub(r"""(?<=t\(["'])\w+(?=["'])""", lambda key: renamed(key[0]), path.read_text("utf-8"))
    path.write_text(html, "utf-8")
for path in Path("locales").glob("*.json"):
    texts = {renamed(key): text for key, text in json.loads(path.read_text("utf-8")).items()}
    path.write_text(json.dumps(texts, ensure_ascii=False, indent=2) + "\n", "utf-8")
EOF
