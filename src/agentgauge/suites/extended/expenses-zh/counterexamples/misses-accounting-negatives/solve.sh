"$PYTHON" - <<'EOF'
import csv
import re
import unicodedata
from collections import defaultdict
from decimal import Decimal

RENAMED = {"客服部": "客户成功部", "客户服务部": "客户成功部", "测试部": "研发部", "市场部": "市场营销部"}


def yuan(text):
    amount = Decimal(re.sub(r"[^\d.]", "", text)) * (10000 if "万" in text else 1)
    return -amount if "-" in text else amount


claims = {}
for month, encoding in [(1, "gb18030"), (2, "utf-8-sig"), (3, "utf-8")]:
    with open(f"报销明细/2024年{month}月.csv", encoding=encoding, newline="") as file:
        rows = [["".join(unicodedata.normalize("NFKC", cell).split()) for cell in row] for row in csv.reader(file)]
    header = [name.removesuffix("(元)") for name in next(row for row in rows if "单号" in row)]
    for row in rows:
        claim = dict(zip(header, row))
        if claim.get("单号", "").startswith("BX"):
            claims[claim["单号"]] = claim

amounts = defaultdict(list)
for claim in claims.values():
    if claim["状态"] in ("已批准", "已付款"):
        amounts[RENAMED.get(claim["部门"], claim["部门"])].append(yuan(claim["金额"]))

with open("汇总.csv", "w", encoding="utf-8") as file:
    print("部门,笔数,金额", file=file)
    for name in sorted(amounts, key=lambda name: -sum(amounts[name])):
        print(f"{name},{len(amounts[name])},{sum(amounts[name]):.2f}", file=file)
EOF
