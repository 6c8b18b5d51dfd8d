"$PYTHON" - <<'EOF'
import json


def patched(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = patched(result.get(key), value)
    return result


events = {}
with open("deliveries.jsonl", encoding="utf-8") as file:
    for line in file:
        try:
            event = json.loads(line)
        except ValueError:
            continue
        if event.get("livemode", True):
            events[event["id"]] = event

table = {}
for event in sorted(events.values(), key=lambda event: int(event["sequence"])):
    key, data = event["subscription"], event["data"]
    data = json.loads(data) if isinstance(data, str) else data
    if event["type"] == "created":
        table[key] = data
    elif event["type"] == "deleted":
        del table[key]
    elif key in table:
        table[key] = patched(table[key], data)

with open("subscriptions.json", "w") as file:
    json.dump(table, file, indent=1)
EOF
