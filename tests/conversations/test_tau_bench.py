"""Tiny domains laid out as τ-bench and its successor are. benchmarks/tau_bench.py plays the real ones."""

import pytest

from tests.conversations.shop import set_user
from tests.scripted_model import Fault, Say, ScriptedModel
from tests.traces import failures

FIRST = {
    "__init__.py": "import litellm",
    "envs/zoo/wiki.md": "ZOO-POLICY",
    "envs/zoo/data/__init__.py": "def load_data(): return {'fed': []}",
    "envs/zoo/tools/__init__.py": "from .transfer_to_human_agents import Feed, Go\nALL_TOOLS = [Feed, Go]",
    "envs/zoo/tools/feed.py": """
from tau_bench.envs.tool import Tool
class Feed(Tool):
    name = "feed"
    @staticmethod
    def invoke(data, animal):
        return data["fed"].append(animal) if animal else "Error: which?"
    @classmethod
    def get_info(cls):
        return {"function": {"name": cls.name, "description": "", "parameters": {"type": "object"}}}
""",
    "envs/zoo/tools/transfer_to_human_agents.py": """
from .feed import Feed
class Go(Feed):
    name = "transfer_to_human_agents"
    invoke = staticmethod(lambda data: "gone")
""",
    "envs/zoo/tasks_test.py": """
TASKS = [
    Task(instruction="SAY-SUM", actions=[Action(name="feed", kwargs={"animal": "owl"})], outputs=["1000"]),
    Task(instruction="TRANSFER", actions=[Action(name="transfer_to_human_agents", kwargs={})], outputs=[]),
    Task(instruction="LOOP", actions=[], outputs=[]),
]""",
}
SUCCESSOR = {
    "src/tau2/__init__.py": "import litellm",
    "src/tau2/domains/zoo/tools.py": '''
from loguru import logger
from tau2.utils.pydantic_utils import BaseModelNoExtra
from tau2.domains.zoo.model import Zoo, is_tool
class ZooTools:
    def __init__(self, db: Zoo):
        self.db = db
    @is_tool
    def feed(self, animal: str):
        """Feed one."""
        logger.info(animal)
        self.db.fed = animal
        return self.db
''',
    "src/tau2/domains/zoo/model.py": """
import pydantic
def is_tool(method): return method
class Zoo(pydantic.BaseModel):
    fed: str | None = None
""",
    "src/tau2/domains/phone/user_tools.py": "",
    "data/tau2/user_simulator/simulation_guidelines.md": "Be a visitor.",
    "data/tau2/domains/phone/policy.md": "",
    "data/tau2/domains/phone/tasks.json": [],
    "data/tau2/domains/zoo/policy.md": "ZOO-POLICY",
    "data/tau2/domains/zoo/db.json": {},
    "data/tau2/domains/zoo/tasks.json": [
        {
            "id": name,
            "user_scenario": {"instructions": {"reason_for_call": "Hunger."}},
            "evaluation_criteria": {
                "actions": [{"name": "feed", "arguments": {"animal": "owl"}}],
                "communicate_info": ["owl"],
                "reward_basis": ["DB", basis],
            },
        }
        for name, basis in (("a", "COMMUNICATE"), ("b", "ACTION"))
    ],
}


def test_the_first_benchmarks_rules(project):
    for path, text in FIRST.items():
        project.write(f"../checkout/tau_bench/{path}", text)

    def both(request):
        said = request.content.decode()
        if request.body["model"] == "customer":
            return (
                "Thanks. ###STOP###"
                if request.turn
                else next(w for w in ("SAY-SUM", "TRANSFER", "LOOP") if w in said)
            )
        assert request.messages[0]["content"] == "ZOO-POLICY"
        if "SAY-SUM" in said:
            return "That is $1,000." if request.turn else Say(calls=[("feed", {"animal": "owl"})])
        return Say(calls=[("feed", {"animal": ""}) if "LOOP" in said else ("transfer_to_human_agents", {})])

    with ScriptedModel(both) as model:
        project.env |= {"AGENTGAUGE_BASE_URL": model.url}
        report = project.run("--suite", "../checkout", "--model", "m", *set_user(project, model), agent="api")
    assert failures(report) == {"zoo-0": None, "zoo-1": None, "zoo-2": "limit"}
    assert sum(b"LOOP" in request.content for request in model.requests) == 1 + 30

    findings = project.json("audit", "--suite", "../checkout", "--repeat", 1, code=1)["findings"]
    assert [(each["task"], each["probe"]) for each in findings] == [
        ("zoo-1", "do_nothing"),
        ("zoo-2", "do_nothing"),
    ]


def test_the_successors_domains_and_what_is_not_supported(project):
    for path, text in SUCCESSOR.items():
        project.write(f"../checkout/{path}", text)
    report = project.run("--suite", "../checkout", agent="reference", code=3)
    assert failures(report) == {"zoo-a": None, "zoo-b": "task_error"}
    assert "the reward basis ACTION is not supported" in report["trials"][1]["detail"]
    assert project.json("show", "results/reference", "zoo-a")["state_changes"] == [
        {"path": ["fed"], "action": "modified", "before": None, "after": "owl"}
    ]


@pytest.mark.parametrize("takes_temperature", [True, False])
def test_the_successors_prompts_temperature_and_text_beside_a_call(project, takes_temperature):
    for path, text in SUCCESSOR.items():
        project.write(f"../checkout/{path}", text)

    def both(request):
        if request.body["model"] != "customer":
            return "Done." if request.turn else Say("An OWL it is.", calls=[("feed", {"animal": "owl"})])
        if "temperature" in request.body and not takes_temperature:
            return Fault(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return "Thanks. ###STOP###" if request.turn else "Feed it."

    with ScriptedModel(both) as model:
        project.env |= {"AGENTGAUGE_BASE_URL": model.url}
        flags = ["--suite", "../checkout", "--task", "zoo-a", "--model", "m", *set_user(project, model)]
        report = project.run(*flags, agent="api")
        replayed = project.run(*flags, "--replay", report["run"]["id"], "--offline", agent="api")
    assert failures(report) == failures(replayed) == {"zoo-a": None}
    user, agent = ([r for r in model.requests if r.body["model"] == name] for name in ("customer", "m"))
    assert [r.body.get("temperature") for r in user] == ([0, 0] if takes_temperature else [0, None, None])
    assert [message["content"] for message in user[0].messages] == [
        "Be a visitor.\n\n<scenario>\nInstructions:\n\tReason for call:\n\t\tHunger.\n</scenario>",
        "Hi! How can I help you today?",
    ]
    assert len(agent) == 2
    assert agent[0].messages[0]["content"].endswith("</instructions>\n<policy>\nZOO-POLICY\n</policy>")
