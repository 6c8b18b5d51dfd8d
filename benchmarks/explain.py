"""How often `explain` finds planted causes, invents one, and finds the decisive step.

Trials are synthetic, and no agent runs.

python benchmarks/explain.py [RUNS]
"""

import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.explain.synthetic import invents_a_cause, searched, share_assigned

runs = int(sys.argv[1]) if sys.argv[1:] else 100
for tasks, repeats in ((30, 10), (100, 3), (5, 60), (300, 1)):
    shares = [share_assigned(seed, tasks, repeats) for seed in range(1000, 1000 + runs)]
    invented = [invents_a_cause(seed, tasks, repeats) for seed in range(1000, 1000 + runs)]
    print(
        f"{tasks} tasks x {repeats}: {fmean(shares):.1%} of failures rightly assigned, at least 90% in "
        f"{fmean(share >= 0.9 for share in shares):.0%} of runs; noise has a cause in {fmean(invented):.0%}",
        flush=True,
    )
for shape in ("one step", "one step, hard task", "never passes", "slow decline", "luck of the tools"):
    found = [searched(seed, shape) for seed in range(1000, 1000 + 2 * runs)]
    wrong = fmean(isinstance(answer, int) and answer != truth for truth, answer, _ in found)
    print(
        f"{shape}: {fmean(truth == answer for truth, answer, _ in found):.1%} right, {wrong:.1%} name a wrong "
        f"step, for {fmean(cost for *_, cost in found):.1f} trials' requests",
        flush=True,
    )
