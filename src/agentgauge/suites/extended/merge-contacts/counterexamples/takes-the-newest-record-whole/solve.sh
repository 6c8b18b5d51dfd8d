"$PYTHON" - <<'EOF'
import csv
import re
from datetime import datetime


def read(path, delimiter, date_format):
    with open(path, encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file, delimiter=delimiter):
            row = {key: value.strip() for key, value in row.items()}
            if not any(row.values()):
                continue
            row = {key: "" if value.lower() in ("n/a", "-", "unknown") else value for key, value in row.items()}
            digits = re.sub(r"\D", "", row.get("Phone") or row.get("mobile", ""))[-10:]
            yield {
                "date": datetime.strptime(row.get("Updated") or row["registered"], date_format),
                "name": row.get("Name") or f"{row['first_name']} {row['last_name']}",
                "email": (row.get("Email") or row.get("e_mail", "")).lower(),
                "phone": digits and f"{digits[:3]}-{digits[3:6]}-{digits[6:]}",
                "company": row.get("Company") or row.get("organisation", ""),
            }


def same(one, other):
    return any(one[key] and one[key] == other[key] for key in ("email", "phone"))


people = []
for record in [*read("exports/crm.csv", ",", "%Y-%m-%d"), *read("exports/webinar.csv", ";", "%d.%m.%Y")]:
    linked = [person for person in people if any(same(record, other) for other in person)]
    people = [person for person in people if person not in linked] + [sum(linked, [record])]

fields = ["name", "email", "phone", "company"]
with open("contacts.csv", "w", encoding="utf-8", newline="") as file:
    out = csv.writer(file)
    out.writerow([*fields, "records"])
    for person in people:
        person.sort(key=lambda record: record["date"], reverse=True)
        out.writerow([*(person[0][field] for field in fields), len(person)])
EOF
