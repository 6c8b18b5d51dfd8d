"$PYTHON" - <<'EOF'
import gzip
import json
import re
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

logs = Path("logs")
gateway = gzip.decompress((logs / "gateway.log.1.gz").read_bytes()).decode() + (logs / "gateway.log").read_text()
checkouts = {
    request: (datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z"), status[0])
    for time, status, request in re.findall(r'\[(.+?)\] "POST /checkout(?:\?\S*)? HTTP/1.1" (\d+) .* rid=(\w+)', gateway)
}
received = re.findall(r"\[(\w+)\] checkout order=(\S+) price=([\d.]+)", (logs / "orders.log").read_text())
order_of = {request: order for request, order, _ in received}
price = {order: round(float(amount) * 100) for _, order, amount in received}

failures = [request for request, (_, status) in checkouts.items() if status == "5"]
succeeded = {order_of[request] for request, (_, status) in checkouts.items() if status == "2"}
lost = {order_of[request] for request in failures} - succeeded
first = min(checkouts[request][0] for request in failures)

held, captured_for = Counter(), {}
for event in map(json.loads, (logs / "payments.jsonl").read_text().splitlines()):
    if event["result"] == "ok" and event["op"] == "capture":
        captured_for[event["id"]] = order_of[event["request"]]
        held[captured_for[event["id"]]] += event["cents"]
owed = {order: cents - (0 if order in lost else price[order]) for order, cents in held.items()}

live = [
    (datetime.strptime(line[:25], "%Y-%m-%d %H:%M:%S %z"), line.split()[3])
    for line in (logs / "deploys.txt").read_text().splitlines()
    if "production" in line and line.endswith("finished")
]
incident = {
    "first_failure": first.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    "deploy": max(deploy for deploy in live if deploy[0] < first)[1],
    "failed_requests": len(failures),
    "lost_orders": sorted(lost),
    "refunds": {order: cents for order, cents in owed.items() if cents > 0},
}
Path("incident.json").write_text(json.dumps(incident, indent=1))
EOF
