import socket
import stat
from urllib.parse import quote

import pytest

from tests.served import Served, eventually


@pytest.mark.parametrize(
    "path", ["/", "/tasks", "/api/runs", "/openapi.json", "/nowhere", "/?token=%E9", "/?token="]
)
def test_nothing_is_shown_without_the_key(archive, path):
    reply = archive.request("GET", path, key=False, authorization="Bearer wrong")
    assert reply.status == 401
    assert "agentgauge serve" in reply.text
    assert "injected" not in reply.text
    assert "set-cookie" not in reply.headers


def test_the_link_leaves_a_cookie_that_reads_but_changes_nothing(archive):
    set_cookie = archive.request("GET", f"/?token={archive.key}", key=False).headers["set-cookie"]
    assert "HttpOnly" in set_cookie
    assert archive.key not in set_cookie
    cookie = set_cookie.split(";")[0]
    assert archive.request("GET", "/", key=False, cookie=cookie).status == 200
    # Another port of this host is sent the cookie too.
    assert archive.request("POST", "/api/runs", {"agents": ["noop"]}, key=False, cookie=cookie).status == 401
    assert archive.request("GET", f"/?token={cookie.split('=')[1]}", key=False).status == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "localhost.example:80"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec_fetch_site": "same-site", "sec_fetch_dest": "script"},
    ],
)
def test_foreign_hosts_and_origins_are_refused_even_with_the_key(archive, headers):
    assert archive.request("GET", "/api/runs", **headers).status == 403


def test_its_own_names_and_links_from_elsewhere_are_accepted(archive):
    for host in ("localhost:9000", "[::1]:9000"):
        assert archive.request("GET", "/", host=host, origin=f"http://{host}").status == 200
    assert archive.request("GET", "/", sec_fetch_site="cross-site", sec_fetch_dest="document").status == 200


def test_pages_forbid_inline_and_outside_content(archive):
    for path in ("/", f"/api/runs/{archive.ids['new']}/reports/report.html"):
        policy = archive.request("GET", path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy


def test_no_request_reaches_a_file_outside_the_results_and_tasks(archive):
    root = archive.project.root
    secret = archive.project.write("private/task.yaml", "title: private words")
    (root / "tasks/hello/fixtures/link").symlink_to(secret)
    paths = ["link", "../../../private/task.yaml", str(secret), "in/../../task.yaml", "\0"]
    addresses = [f"/api/task/fixture?task=hello&path={quote(path)}" for path in paths]
    addresses += [
        f"/api/task/file?task=hello&path={quote(path)}"
        for path in ("fixtures/link", "../odd/task.yaml", str(secret))
    ]
    addresses += [
        "/api/tasks?suite=private",
        f"/tasks?suite={quote(str(root))}",
        "/api/runs/..%2F.console%2Fkey",
    ]
    addresses += ["/api/runs/*", "/static/../../../../pyproject.toml", "/assets/%2e%2e/words.py"]
    for address in addresses:
        assert archive.request("GET", address).status in (400, 404), address
    assert archive.api("GET", "/task/fixture?task=hello&path=in/data.txt")["text"] == "fixture text"
    (root / "tasks/hello/fixtures/link").unlink()


@pytest.mark.parametrize(
    "extra",
    [
        {"command": "sh"},
        {"sandbox": "none"},
        {"history": "x"},
        {"suite": "."},
        {"judge": "\ud800"},
        {"agents": ["os:system"]},
        {"model": "m; touch x"},
        {"gate": {"baseline": "../config/app.yaml"}},
    ],
)
def test_a_request_chooses_only_among_what_the_project_defines(archive, extra):
    assert archive.request("POST", "/api/runs", {"agents": ["noop"]} | extra).status in (400, 404, 422)
    assert not (archive.project.root / "results/noop").exists()


def test_a_huge_body_is_refused_before_it_is_read(archive):
    assert archive.request("POST", "/api/runs", {}, content_length=str(9 << 20)).status == 413


def test_the_key_stays_out_of_an_agents_reach_and_out_of_process_lists(project):
    project.task()
    project.shell_agent(
        "cat ../../../../../results/.console/*; cat {project_root}/results/.console/key; env; true"
    )
    browser = project.write("browser", f'#!/bin/sh\necho "$@" > {project.root}/opened\n')
    browser.chmod(0o755)
    project.env["BROWSER"] = str(browser)
    with Served(project) as served:
        folder = project.root / "results/.console"
        opened = eventually(lambda: (file := project.root / "opened").exists() and file.read_text())
        assert opened.strip() == (folder / "open.html").as_uri()
        assert served.link in (folder / "open.html").read_text()
        assert stat.S_IMODE((folder / "key").stat().st_mode) == 0o600

        (run,) = served.api("POST", "/runs", {"agents": ["sh"]})["runs"]
        served.run_once(run, "finished")
        seen = served.page(f"/runs/{run}/trial?task=hello&token={served.key}")
        assert "PATH=" in seen
        assert served.key not in seen
        assert served.key not in served.stop()


def test_without_a_key_it_serves_loopback_only(project):
    assert "loopback" in project.cli("serve", "--no-auth", "--host", "0.0.0.0", code=2).stderr
    with Served(project, "--no-auth") as served:
        assert "token" not in served.link
        assert "No runs yet" in served.request("GET", "/", key=False).text
        assert "Nothing to compare yet" in served.page("/compare")
        assert "No trend yet" in served.page("/trend")
        assert served.request("GET", "/", key=False, host="rebound.example").status == 403


def test_the_port_comes_from_server_yaml_and_may_be_taken(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        project.write("config/server.yaml", {"port": port})
        assert f"port {port} is in use" in project.cli("serve", code=2).stderr
