"""`agentgauge serve` in a user's project, on a free port."""

import http.client
import json
import signal
import time
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

from agentgauge.store.liveness import is_live, request_stop


def eventually(probe, seconds=90):
    """The first true value of the probe."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


class Served:
    def __init__(self, project, *args):
        self.project = project
        self.start(*args)

    def start(self, *args):
        self.process = self.project.fork("serve", "--port", 0, *args)
        announced = self.process.stdout.readline()
        assert announced, self.process.stderr.read()
        self.link = announced.split()[-1]
        parts = urlsplit(self.link)
        self.port, self.address = parts.port, f"http://{parts.netloc}"
        self.key = parse_qs(parts.query).get("token", [""])[0]

    def stop(self):
        """Returns what it wrote to standard error."""
        self.process.send_signal(signal.SIGINT)
        stderr = self.process.communicate()[1]
        assert "Traceback" not in stderr and "Warning" not in stderr, stderr
        return stderr

    def __enter__(self):
        return self

    def __exit__(self, *error):
        # Runs outlive the server on purpose, but must not outlive a test.
        eventually(lambda: not [run for run in self.project.root.glob("results/*/runs/*.db") if _going(run)])
        if self.process.returncode is None:
            self.stop()

    def request(self, method, path, body=None, *, key=True, **headers):
        sent = {"content-type": "application/json"} | ({"authorization": f"Bearer {self.key}"} if key else {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        try:
            sent |= {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, None if body is None else json.dumps(body), sent)
            reply = connection.getresponse()
            return SimpleNamespace(status=reply.status, headers=reply.headers, text=reply.read().decode())
        finally:
            connection.close()

    def api(self, method, path, body=None, status=None):
        """The JSON of a reply that has the given status, or else any that means success."""
        reply = self.request(method, f"/api{path}", body)
        assert reply.status == status if status else reply.status < 300, f"{reply.status} {reply.text}"
        return json.loads(reply.text) if reply.text else None

    def page(self, path, status=200):
        reply = self.request("GET", path)
        assert reply.status == status, f"{path}: {reply.status} {reply.text[-2000:]}"
        return reply.text

    def run_once(self, run_id, status, total=0):
        """The run, once it has this status and at least so many trials."""

        def probe():
            found = self.api("GET", f"/runs/{run_id}")
            return found["run"]["status"] == status and found["summary"]["total"] >= total and found

        return eventually(probe)


def _going(run):
    request_stop(run)
    return is_live(run)
