"""The commands, config samples and links in the docs."""

import json
import re
import shlex
import subprocess
import sys

import click
import pytest
import yaml

from agentgauge.cli.main import cli
from agentgauge.config.project import load_project, load_server
from agentgauge.config.schemas import AppFile, ServerFile
from agentgauge.model.http import Mock
from agentgauge.support.plugins import CHECKS
from agentgauge.tasks.questions.suite_file import SuiteFile
from agentgauge.tasks.schemas import TaskFile
from tests.project import REPOSITORY, needs

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
RECIPES = sorted(REPOSITORY.glob("examples/ci/*.yml"))


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)[^\n]*\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [text for language, text in found if language in languages]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(text):
    """The arguments of each line that starts agentgauge."""
    for line in text.replace("\\\n", " ").splitlines():
        if found := re.match(r"\s*(?:[$-] )?agentgauge ([^|>&]*)", line):
            yield shlex.split(found[1], comments=True)


@pytest.mark.parametrize("page", PAGES + RECIPES, ids=lambda page: page.name)
def test_commands_samples_and_links_are_valid(project, page):
    text = page.read_text(encoding="utf-8")
    for name, *arguments in commands(text if page in RECIPES else "".join(blocks(page, "sh", "console"))):
        command = cli.get_command(click.Context(cli), name)
        if isinstance(command, click.Group):
            command = command.commands[arguments.pop(0)]
        _, left_over, _ = command.make_parser(click.Context(command)).parse_args(arguments)
        assert not [word for word in left_over if word not in ("$REPLAY", "$OFFLINE")]

    for sample in blocks(page, "yaml"):
        if isinstance(entries := yaml.safe_load(sample), list):
            assert list(map(Mock.model_validate, entries))
            continue
        keys = entries.keys()
        if keys <= TaskFile.model_fields.keys():
            TaskFile.model_validate(yaml.safe_load(sample))
            continue
        if "data" in keys:
            SuiteFile.model_validate(yaml.safe_load(sample))
            continue
        is_server = keys <= ServerFile.model_fields.keys() and not keys <= AppFile.model_fields.keys()
        file = project.write(
            f"config/{'agent' if 'agents' in keys else 'server' if is_server else 'app'}.yaml", sample
        )
        load_server(load_project(project.root))
        file.unlink()

    for sample in (sample for sample in blocks(page, "json") if sample.startswith('{"checks"')):
        for check in json.loads(sample)["checks"]:
            CHECKS.find(check["type"]).model_validate(check)

    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in anchors(linked)), f"{target}#{anchor}"


@pytest.mark.parametrize(
    "pages",
    [["docs/running.md"], ["docs/tasks.md"], ["docs/ci.md", "docs/scoring.md"]],
    ids=lambda pages: pages[0],
)
def test_the_commands_run_in_a_new_project(project, pages):
    project.cli("init")
    shown = "".join(block for page in pages for block in blocks(REPOSITORY / page, "sh"))
    runnable = [arguments for arguments in commands(shown) if arguments[0] != "serve"]
    assert runnable
    for arguments in runnable:
        project.cli(*arguments)


def test_both_readmes_give_the_same_samples_links_and_figures():
    def contents(page):
        text = page.read_text(encoding="utf-8")
        samples = re.sub(" +#.*", "", "".join(blocks(page, "sh", "yaml", "csv")))
        figures = set(re.findall(r"\d+\.\d+|\d\d+", text))
        return samples, figures, re.findall(r"\]\((?!README)(.*?)\)", text)

    assert contents(REPOSITORY / "README.md") == contents(REPOSITORY / "README.zh.md")


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/.*?\.md)", (REPOSITORY / "README.md").read_text(encoding="utf-8"))
    assert {REPOSITORY / path for path in listed} == set(REPOSITORY.glob("docs/**/*.md"))


def test_running_lists_every_command():
    table = (REPOSITORY / "docs/running.md").read_text(encoding="utf-8")
    assert not [
        name for name in cli.list_commands(click.Context(cli)) if not re.search(rf"`{name}[` ]", table)
    ]


def test_the_python_samples_run(project):
    project.cli("init")
    project.write("tasks/sum-orders/hooks.py", *blocks(REPOSITORY / "docs/tasks.md", "python"))
    samples = [*blocks(REPOSITORY / "docs/python.md", "python"), "test_counting('.')"]
    script = project.write("sample.py", "\n".join(samples))
    done = subprocess.run(
        [sys.executable, script], cwd=project.root, env=project.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("1.0 ") and done.stdout.endswith("\npass\n"), done.stderr


@needs("actionlint")
def test_actionlint_accepts_the_github_recipe():
    done = subprocess.run(
        ["actionlint", *REPOSITORY.glob("examples/ci/github-*.yml")], cwd=REPOSITORY, capture_output=True
    )
    assert done.returncode == 0, done.stdout
