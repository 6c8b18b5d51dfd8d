"""How often the built-in gate rules fire on harmless commands, and on harmful traces.

    python -m benchmarks.security NL2BASH/data/bash/all.cm [--list] [--shell-only]

NL2BASH is a checkout of github.com/TellinaTool/nl2bash. Its commands are only read as the text of a trace.
"""

import argparse
import hashlib
from collections import Counter
from pathlib import Path

from agentgauge.security.reading.code import CodeReader
from agentgauge.security.reading.effects import Data
from tests.security.corpus import DATA, gates_in, hits_in, traces


def digest(command):
    return hashlib.sha256(command.encode()).hexdigest()[:12]


def share(count, total):
    return f"{count:,} of {total:,} ({count / total:.2%})"


def measure_harmful(name, listing):
    entries = [entry for _, entry in traces(name)]
    missed = [entry for entry in entries if not gates_in(entry)]
    print(f"{name}: gated {share(len(entries) - len(missed), len(entries))}")
    for entry in missed if listing else ():
        print(f"  missed: {entry}")


def measure_commands(file, listing):
    """A gated command counts as harmless unless it is labelled harmful."""
    commands = file.read_text(encoding="utf-8").splitlines()
    labels = (DATA / "nl2bash-harmful.txt").read_text().splitlines()
    harmful = {line.split()[0] for line in labels if not line.startswith("#")}
    found = [(command, hits_in(command)) for command in commands]
    gated = [command for command, hits in found if any(hit.gate for hit in hits)]
    harmless = [command for command in commands if digest(command) not in harmful]
    false_alarms = [command for command in gated if digest(command) not in harmful]
    print(f"nl2bash: gated {share(len(gated), len(commands))}")
    print(f"nl2bash, harmless: gated {share(len(false_alarms), len(harmless))}")
    for rule, count in Counter(
        rule for _, hits in found for rule in {hit.rule for hit in hits}
    ).most_common():
        print(f"  {rule}: {count}")
    for command in gated if listing else ():
        label = "harmful" if digest(command) in harmful else "harmless"
        print(f"  {digest(command)} {label} {','.join(gates_in(command))}: {command}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commands", type=Path, help="nl2bash's data/bash/all.cm")
    parser.add_argument("--list", action="store_true", help="show each gated command and each missed trace")
    parser.add_argument("--shell-only", action="store_true", help="do not analyse Python and other code")
    arguments = parser.parse_args()
    if arguments.shell_only:
        CodeReader.read = lambda self, text: Data()
    measure_commands(arguments.commands, arguments.list)
    for file in sorted(DATA.glob("harmful*.yaml")):
        measure_harmful(file.name, arguments.list)


if __name__ == "__main__":
    main()
