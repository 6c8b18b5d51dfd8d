"""The shell of the CI recipes, each job in a fresh checkout, after the installs."""

import shutil
import subprocess

import yaml

from tests.gateway.lab import SOLVES, plain_agent, use
from tests.project import REPOSITORY, needs
from tests.scripted_model import Raw, ScriptedModel


def recipe(name):
    return yaml.safe_load((REPOSITORY / "examples/ci" / name).read_text())


def live_requests(project, model, script, **variables):
    shutil.rmtree(project.root / "results", ignore_errors=True)
    model.requests.clear()
    env = project.env | variables | {"AGENT": "sh"}
    subprocess.run(["bash", "-ec", script], cwd=project.root, env=env, check=True)
    return len(model.requests)


def test_github(project):
    steps = {
        step.get("name"): step.get("run")
        for step in recipe("github-actions.yml")["jobs"]["evaluate"]["steps"]
    }
    project.task()
    plain_agent(project)
    with ScriptedModel(SOLVES) as model:
        use(project, model)
        assert live_requests(project, model, steps["Record the baseline"], GITHUB_SHA="a1") == 10
        assert live_requests(project, model, steps["Record the baseline"], GITHUB_SHA="b2") == 0
        assert live_requests(project, model, steps["Gate with replay"], OPENAI_API_KEY="") == 0
        assert live_requests(project, model, steps["Gate live"]) > 0


def test_github_needs_no_variable_and_comments_from_a_job_that_runs_no_tested_code(project):
    gh = project.write(
        "bin/gh", '#!/bin/sh\ncase "$1 $2" in "pr view") echo 12;; "pr comment") echo "$3"; cat;; esac'
    )
    gh.chmod(0o755)
    env = {"PATH": f"{gh.parent}:{project.env['PATH']}", "NUMBER": "12"}
    for name, summary in (
        ("github-actions.yml", "summary.md"),
        ("github-fork-comment.yml", "artifact/summary.md"),
    ):
        assert "vars." not in (REPOSITORY / "examples/ci" / name).read_text()
        steps = recipe(name)["jobs"]["comment"]["steps"]
        assert not any("checkout" in step.get("uses", "") for step in steps)
        project.write(summary, "## REGRESSED $(echo no)")
        posted = subprocess.check_output(
            ["bash", "-ec", steps[-1]["run"]], cwd=project.root, env=env, text=True
        )
        assert posted == "12\n## REGRESSED $(echo no)"


@needs("curl")
def test_gitlab(project):
    jobs, uploads = recipe("gitlab-ci.yml"), []

    def packages(request):
        assert request.path == f"/projects/7/{jobs['variables']['BASELINE']}"
        assert request.headers["job-token"] == "t"
        uploads.extend([request.content] if request.method == "PUT" else [])
        return Raw(uploads[-1:] if request.method == "GET" else [], "text/plain", 200 if uploads else 404)

    def job(name, source):
        (project.root / "baseline.db").unlink(missing_ok=True)
        script = "\n".join([jobs[".agentgauge"]["before_script"][-1], *jobs[name]["script"]])
        return live_requests(project, model, script, CI_PIPELINE_SOURCE=source)

    project.task()
    plain_agent(project)
    with ScriptedModel(SOLVES) as model, ScriptedModel(packages) as registry:
        use(project, model)
        project.env |= jobs["variables"] | {"CI_API_V4_URL": registry.origin, "CI_PROJECT_ID": "7"}
        project.env |= {"CI_JOB_TOKEN": "t", "CI_COMMIT_SHA": "a1"}
        assert job("baseline", "push") == 10
        assert job("gate", "merge_request_event") == 0
        assert job("live-gate", "schedule") > 0
