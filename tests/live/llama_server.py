"""A real llama.cpp server with a small model, as setup_servers.sh installs them."""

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


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    template = Path(__file__).with_name("tool_calls.jinja")
    command = [installed("llama/bin/llama-server"), "-m", installed("smollm2.gguf"), "--port", str(port)]
    command += [
        "--host",
        "127.0.0.1",
        "--jinja",
        "--chat-template-file",
        template,
        "-c",
        "4096",
        "-np",
        "1",
        "-t",
        "1",
    ]
    log = tmp_path_factory.mktemp("llama") / "log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, env={}) as server:
        try:
            while not _is_ready(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
