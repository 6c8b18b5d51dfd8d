"""The time that the proxy adds to a tool's HTTPS request: `python -m benchmarks.proxy`.

The requests come from the agent of a real run, so the proxy also makes its steps and its recording. The API
is on loopback. It listens on a Unix socket too, which the agent asks directly, in turn with the proxy.
"""

import argparse
import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

import psutil

from agentgauge.proxy.authority import Authority
from benchmarks.measuring import AGENTGAUGE

BODY = json.dumps({f"field_{n}": f"the value of field {n}" for n in range(50)})
AGENT = """
import http.client, json, os, socket, ssl, statistics, sys, time
count, port, folder, body = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4]
context = ssl.create_default_context()
context.load_verify_locations(folder + "/ca.pem")

def direct():
    connection, raw = http.client.HTTPConnection("127.0.0.1"), socket.socket(socket.AF_UNIX)
    raw.connect(folder + "/api.sock")
    connection.sock = context.wrap_socket(raw, server_hostname="127.0.0.1")
    return connection

def proxied():
    connection = http.client.HTTPSConnection(os.environ["HTTPS_PROXY"][7:], context=context)
    connection.set_tunnel("127.0.0.1", port)
    return connection

results = {}
for case in ("kept connection", "new connection"):
    times, kept = {direct: [], proxied: []}, {direct: direct(), proxied: proxied()}
    mark = lambda: (kept[direct].request("GET", "/"), kept[direct].getresponse().read())[1]
    before = float(mark())
    for n in range(count):
        for connect in times:
            began = time.perf_counter()
            connection = kept[connect] if case == "kept connection" else connect()
            connection.request("POST", f"/orders/{n}", body, {"authorization": "Bearer key-of-the-benchmark"})
            assert connection.getresponse().read().decode() == body
            times[connect].append(1000 * (time.perf_counter() - began))
    results[case] = [statistics.quantiles(each, n=10) for each in times.values()]
    results[case].append(1000 * (float(mark()) - before) / count)
print(json.dumps(results))
"""


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        """The CPU seconds so far of agentgauge and the sandbox's relay: every process but the agent."""
        others = [each for each in psutil.Process().children(recursive=True) if AGENT not in each.cmdline()]
        self.answer(str(sum(sum(each.cpu_times()[:2]) for each in others)).encode())

    def do_POST(self):
        self.answer(self.rfile.read(int(self.headers["content-length"])))

    def answer(self, body):
        head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)


def serve(server, context):
    server.daemon_threads = True
    server.handle_error = lambda *_: isinstance(sys.exception(), ssl.SSLError | ConnectionError)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500)
    count = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as folder:
        root, shared, authority = Path(folder, "project"), Path(folder, "api"), Authority()
        for path in (root / "tasks/ask", root / "config", shared):
            path.mkdir(parents=True)
        (shared / "ca.pem").write_bytes(authority.certificate)
        context = authority.context_for("127.0.0.1")
        port = serve(ThreadingHTTPServer(("127.0.0.1", 0), Echo), context).server_port
        serve(ThreadingUnixStreamServer(str(shared / "api.sock"), Echo), context)
        (root / "tasks/ask/prompt.txt").write_text("Ask.")
        (root / "tasks/ask/task.yaml").write_text("timeout_sec: 3600")
        (root / "tasks/ask/ground_truth.json").write_text(
            '{"checks": [{"type": "tool_called", "value": "http"}]}'
        )
        params = {"command": sys.executable, "args": ["-c", AGENT, count, port, str(shared), BODY]}
        entry = {"connector": "local_process", "params": params, "confinement": {"write": [str(shared)]}}
        entry["http"] = {f"127.0.0.1:{port}": "record"}
        (root / "config/agent.yaml").write_text(json.dumps({"agents": {"bench": entry}}))
        options = {"cwd": root, "check": True, "capture_output": True}
        options["env"] = os.environ | {"REQUESTS_CA_BUNDLE": str(shared / "ca.pem")}
        for name, flags in (("record", []), ("replay", ["--replay", "base", "--offline"])):
            subprocess.run([AGENTGAUGE, "run", *(flags or ["--label", "base"])], **options)
            shown = subprocess.run([AGENTGAUGE, "show", "results/bench", "ask", "--json"], **options).stdout
            for case, (direct, proxied, cpu) in json.loads(json.loads(shown)["answers"][0]).items():
                print(f"{name}, {case}: {cpu:.2f} CPU ms in agentgauge and its relay")
                for decile, label in ((4, "median"), (0, "first decile")):  # other load moves the second less
                    print(
                        f"  {label}: {direct[decile]:.2f} ms direct, "
                        f"{proxied[decile] - direct[decile]:+.2f} ms"
                    )


if __name__ == "__main__":
    main()
