"""A real llama.cpp server with a small model, as setup_servers.sh installs them."""

import contextlib
import http.client
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.project import REPOSITORY

CACHE = REPOSITORY / ".cache"


def installed(path):
    if not (CACHE / path).exists():
        pytest.skip("needs tests/live/setup_servers.sh to have been run")
    return CACHE / path


def _is_ready(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


@contextlib.contextmanager
def serving(log, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [installed("llama/bin/llama-server"), "-m", installed("smollm2.gguf"), *options]
    command += ["--port", str(port), "-t", "1"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, env={}) as server:
        try:
            while not _is_ready(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    template = Path(__file__).with_name("tool_calls.jinja")
    options = ["--jinja", "--chat-template-file", template, "-c", "4096", "-np", "1"]
    with serving(tmp_path_factory.mktemp("llama") / "log", *options) as url:
        yield url
