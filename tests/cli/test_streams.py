"""The command line with its standard streams closed, as some schedulers start it."""

import pytest


@pytest.mark.parametrize("closed", [">&-", "<&- >&- 2>&-"])
def test_a_run_finishes_with_closed_streams(project, closed):
    project.task()
    project.shell_agent("echo hello > out.txt")
    project.prefix = ["sh", "-c", f'exec "$@" {closed}', "sh"]
    project.cli("run", "--agent", "sh", "--fail-under", 100)
    project.prefix = []
    assert project.json("show", "sh", "hello")["verdict"] == "pass"
