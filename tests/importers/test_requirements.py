import pytest

from agentgauge.importers.git.python_requirements import DeclaredRequirements, python_version
from agentgauge.importers.git.python_sources import PythonSources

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
                '[tool.poetry.group.test.dependencies]\nb = {extras = ["x"], version = "~0.2.1"}\nc = "1.5"'
            },
            [["a<2,>=1", "b[x]<0.3,>=0.2.1", "c==1.5"]],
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
        (
            {
                "requirements.txt": "a; sys_platform == 'darwin'\nb; os_name == 'nt'\n-e git+ssh://host/c@1f#egg=c"
            },
            [['a; sys_platform == "darwin"', "c @ git+ssh://host/c@1f"]],
        ),
        ({"pyproject.toml": "[broken"}, [[]]),
    ],
)
def test_requirements_are_found_wherever_they_are_written(project, files, choices):
    for path, text in files.items():
        project.write(path, text)
    declared = DeclaredRequirements("3.11")
    declared.add_project(project.root, None, ())
    assert declared.choices() == choices


def test_the_python_and_the_versions_that_a_project_asks_for(project):
    project.write("pyproject.toml", '[project]\nrequires-python = ">=3.13"')
    project.write(
        "uv.lock", "".join(f'[[package]]\nname = "{name}"\nversion = "{n}"\n' for n, name in enumerate("abb"))
    )
    assert (python_version(project.root, "3.11"), python_version(project.root, "3.14")) == ("3.13", "3.14")
    assert PythonSources(project.root).locked == {"a": {"0"}, "b": {"1", "2"}}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[tool.uv.workspace]\nmembers = ["./libs/*"]'),
        (
            "pyproject.toml",
            '[tool.uv.sources]\nMy_Lib = [{path = "libs/a", marker = "os_name == \'posix\'"}]',
        ),
        ("pyproject.toml", '[tool.poetry.group.test.dependencies]\nmy-lib = {path = "libs/a"}'),
        ("pyproject.toml", '[project]\ndependencies = ["my-lib @ file:///${PROJECT_ROOT}/libs/a"]'),
        ("uv.lock", '[[package]]\nname = "my-lib"\nversion = "1"\nsource = {editable = "libs/a"}'),
        ("poetry.lock", '[[package]]\nname = "my-lib"\nsource = {type = "directory", url = "libs/a"}'),
        ("Pipfile.lock", '{"default": {"my-lib": {"editable": true, "path": "./libs/a"}}}'),
        ("requirements-dev.txt", "-e ./libs/a[test]\n"),
    ],
)
def test_a_project_of_the_repository_is_recognised_however_it_is_declared(project, name, text):
    project.write("libs/a/pyproject.toml", '[project]\nname = "my.lib"')
    project.write(name, text)
    sources = PythonSources(project.root)
    assert (sources.folders, sources.own, sources.locked) == ([".", "libs/a"], {"my-lib"}, {})


def test_a_git_dependency_keeps_its_source_and_its_locked_commit(project):
    project.write(
        "pyproject.toml",
        '[tool.uv.sources]\na = {git = "https://h/a", branch = "x"}\nb = {url = "https://h/b.zip"}',
    )
    project.write(
        "uv.lock", '[[package]]\nname = "a"\nsource = {git = "https://h/a?subdirectory=s&branch=x#1f"}'
    )
    assert PythonSources(project.root).lines == [
        "-c a @ git+https://h/a@1f#subdirectory=s",
        "-c b @ https://h/b.zip",
    ]
