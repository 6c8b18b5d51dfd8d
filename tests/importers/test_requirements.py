import pytest

from agentgauge.importers.git.python_requirements import DeclaredRequirements, locked_versions, python_version

PROJECT = '[project]\nname = "Own_Name"\ndependencies = ["a", "old; python_version < \'3.9\'"]\n'


@pytest.mark.parametrize(
    ("files", "choices"),
    [
        (
            {
                "pyproject.toml": PROJECT
                + 'optional-dependencies = {tests = ["b", "own-name[fast]"], fast = ["c"], docs = ["d"]}'
            },
            [["a", "b", "c"]],
        ),
        (
            {
                "pyproject.toml": PROJECT
                + '[dependency-groups]\ndev = ["mypy", {include-group = "x"}]\nx = ["b"]'
            },
            [["a", "b"], ["a", "b", "mypy"]],
        ),
        (
            {
                "pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.9"\na = "^1"\n'
                '[tool.poetry.group.test.dependencies]\nb = {extras = ["x"]}'
            },
            [["a", "b[x]"]],
        ),
        (
            {
                "requirements.txt": "\ufeffa==1 \\\r\n  --hash=sha256:00  # why\r\n-e .\r\n",
                "requirements/test.txt": "-r ../requirements.txt\n-c pins.in\nb\n",
                "requirements/pins.in": "b<2",
                "requirements-dev.txt": "c",
            },
            [["-c b<2", "a==1", "b"], ["-c b<2", "a==1", "b", "c"]],
        ),
        (
            {"tox.ini": "[testenv]\ndeps =\n  a\n  py38: b\n  -r{toxinidir}/more.txt", "more.txt": "c"},
            [["a", "c"]],
        ),
        ({"pyproject.toml": "[broken"}, [[]]),
    ],
)
def test_requirements_are_found_wherever_they_are_written(project, files, choices):
    for path, text in files.items():
        project.write(path, text)
    assert DeclaredRequirements(project.root, None, (), "3.11").choices() == choices


def test_the_python_and_the_versions_that_a_project_asks_for(project):
    project.write("pyproject.toml", '[project]\nrequires-python = ">=3.13"')
    project.write(
        "uv.lock", "".join(f'[[package]]\nname = "{name}"\nversion = "{n}"\n' for n, name in enumerate("abb"))
    )
    assert (python_version(project.root, "3.11"), python_version(project.root, "3.14")) == ("3.13", "3.14")
    assert locked_versions(project.root) == ["-c a==0"]
