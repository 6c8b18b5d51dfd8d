"""Add up the hours in a time tracker's export."""

import argparse
import csv
from collections import Counter
from datetime import date, datetime


def read_entries(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--by", choices=["project", "person"], default="project")
    parser.add_argument("--since", type=date.fromisoformat, default=date.min)
    parser.add_argument("--until", type=date.fromisoformat, default=date.max)
    args = parser.parse_args()
    if args.since > args.until:
        parser.error("--since is later than --until")

    entries = [
        entry
        for entry in read_entries(args.file)
        if args.since <= datetime.fromisoformat(entry["start"]).date() <= args.until
    ]
    minutes = Counter()
    for entry in entries:
        minutes[entry[args.by]] += int(entry["minutes"])
    for name in sorted(minutes):
        print(f"{name} {minutes[name] / 60:.2f}")
    print(f"total {sum(int(entry['minutes']) for entry in entries) / 60:.2f}")


if __name__ == "__main__":
    main()
