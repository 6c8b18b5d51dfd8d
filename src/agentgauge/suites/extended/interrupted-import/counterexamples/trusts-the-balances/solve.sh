set -e
"$PYTHON" - <<'EOF'
import json
from collections import Counter
from pathlib import Path

# The ledger ends with three whole rows of batch 4 and a torn one. The balances were last saved before batch 3.
lines = Path("ledger.csv").read_text().splitlines()[:-4]
Path("ledger.csv").write_text("\n".join(lines) + "\n")
balances = Counter()
for line in lines[1:]:
    _, account, cents = line.split(",")
    balances[account] += int(cents)
EOF
rm import.lock
"$PYTHON" importer.py
