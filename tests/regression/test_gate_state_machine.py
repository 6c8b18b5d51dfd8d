"""A deterministic agent and its tasks, edited, run and gated in any order."""

import itertools
import shutil
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tests.project import Project
from tests.regression.scripted import Team, agent

TASKS = 11  # one failing task is under a tenth of them, so that rule alone does not stop it
places = st.integers(0, 2)  # few, so that edits meet each other


class Gating(RuleBasedStateMachine):
    """Tasks keep their place when they are renamed. The agent is the set of places that it fails."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.team = Team(Project(self.folder / "project"), TASKS)
        self.names, self.edits = list(self.team.tasks), [0] * TASKS
        self.failing, self.fresh = frozenset(), itertools.count(1)
        self.baselines = {}  # the state at the latest whole run in each

    def teardown(self):
        shutil.rmtree(self.folder)

    @property
    def agent(self):
        return agent(*(self.names[place] for place in self.failing))

    @property
    def state(self):
        return self.failing, tuple(self.names), tuple(self.edits)

    @initialize(failing=st.frozensets(places), repeat=st.sampled_from([1, 2]))
    def start(self, failing, repeat):
        self.failing = failing
        self.run(repeat)

    @rule(place=places)
    def edit_agent(self, place):
        self.failing ^= {place}

    @rule(place=places, breaks=st.booleans(), renames=st.booleans())
    def edit_task(self, place, breaks, renames):
        # A task that is both renamed and edited is a new one, and the old one is dropped.
        then = self.baselines.values()
        if renames and all(edits[place] == self.edits[place] for _, _, edits in then):
            old, self.names[place] = self.names[place], f"renamed-{next(self.fresh)}"
            self.team.rename(old, self.names[place])
        elif all(names[place] == self.names[place] for _, names, _ in then):
            self.edits[place] = next(self.fresh)
            self.team.task(self.names[place], f"Edit {self.edits[place]}.")
        if breaks:
            self.failing |= {place}

    @rule(repeat=st.sampled_from([1, 2]))
    def run(self, repeat):
        self.team.run(self.agent, repeat=repeat)
        self.baselines = {"h.jsonl": self.state, "results/a": self.state}

    @rule(place=places)
    def partial_run(self, place):
        self.team.run(self.agent, repeat=2, tasks=[self.names[place]])

    @rule()
    def run_that_never_starts(self):
        self.team.run(agent(crashes=True), repeat=1)

    @rule(baseline=st.sampled_from(["h.jsonl", "results/a"]), appends=st.booleans(), quick=st.booleans())
    def gate(self, baseline, appends, quick):
        history = "h.jsonl" if appends else None
        result = self.team.gate(self.agent, baseline, history=history, quick=quick)
        failed_then = self.baselines[baseline][0]
        if self.failing - failed_then:
            assert result.exit_code in (1, 3)
        if self.state == self.baselines[baseline]:
            assert result.exit_code == 0
        if appends and result.decision == "pass" and not result.skipped:
            self.baselines["h.jsonl"] = self.state

    @rule(place=places, baseline=st.sampled_from(["h.jsonl", "results/a"]))
    def edit_agent_and_gate(self, place, baseline):
        self.edit_agent(place)
        self.gate(baseline, appends=True, quick=False)

    @rule(place=places, renames=st.booleans(), baseline=st.sampled_from(["h.jsonl", "results/a"]))
    def break_task_and_gate(self, place, renames, baseline):
        self.edit_task(place, breaks=True, renames=renames)
        self.gate(baseline, appends=True, quick=False)


TestGating = Gating.TestCase
# Shrinking a failure would take minutes.
TestGating.settings = settings(
    phases=[Phase.generate], max_examples=12, stateful_step_count=12, suppress_health_check=list(HealthCheck)
)
