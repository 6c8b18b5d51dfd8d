"""The gateway beside LiteLLM's proxy, and its memory: `python -m benchmarks.gateway [CASE]`.

Everything stays on loopback, in a network namespace of its own. The requests come from the agent of a
real run, so the gateway also does its reading, pricing and recording.
"""

import argparse
import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.measuring import AGENTGAUGE, REPOSITORY, measure

LITELLM = REPOSITORY / ".cache/litellm/bin/litellm"
PARTS = REPOSITORY / "benchmarks/gateway_parts.py"
LITELLM_KEY = f"sk-{secrets.token_hex(32)}"
PROVIDER_PORT, LITELLM_PORT = 18001, 18002
PROVIDER = f"http://127.0.0.1:{PROVIDER_PORT}/v1"


@contextlib.contextmanager
def serving(command, port, root):
    env = {
        "PATH": os.defpath,
        "HOME": str(root),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOG": "ERROR",
        "LITELLM_MASTER_KEY": LITELLM_KEY,
    }
    with subprocess.Popen(list(map(str, command)), env=env, cwd=root, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as attempt:
                    if not attempt.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            else:
                sys.exit(f"{command[0]} did not start")
            yield psutil.Process(server.pid)
        finally:
            server.kill()


def write_project(root, command, args):
    task = root / "tasks/ask"
    for folder in (task, root / "config"):
        folder.mkdir(parents=True, exist_ok=True)
    (task / "prompt.txt").write_text("Ask.")
    (task / "task.yaml").write_text("timeout_sec: 3600")
    (task / "ground_truth.json").write_text('{"checks": [{"type": "answer_contains", "value": "{"}]}')
    params = {"command": command, "args": list(map(str, args))}
    entry = {"connector": "local_process", "params": params, "gateway": {"base_url": PROVIDER}}
    (root / "config/agent.yaml").write_text(json.dumps({"agents": {"bench": entry}}))


def answer_of(root):
    shown = subprocess.run(
        [AGENTGAUGE, "show", "results/bench", "ask", "--json"], cwd=root, capture_output=True
    )
    return json.loads(shown.stdout)


def speed(root, options):
    model = {"model": "openai/gpt-4o", "api_base": PROVIDER, "api_key": "dummy"}
    (root / "litellm.yaml").write_text(
        json.dumps({"model_list": [{"model_name": "gpt-4o", "litellm_params": model}]})
    )
    litellm = [LITELLM, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", LITELLM_PORT]
    with serving([*litellm, "--telemetry", "False"], LITELLM_PORT, root) as peer:
        # Spelled as in the gateway's entry, the provider's address would be replaced by the gateway's.
        targets = [
            PROVIDER.replace("127.0.0.1", "localhost"),
            "{gateway_url}",
            f"http://127.0.0.1:{LITELLM_PORT}/v1",
        ]
        write_project(
            root, sys.executable, [PARTS, "load", options.requests, peer.pid, LITELLM_KEY, *targets]
        )
        measure([AGENTGAUGE, "run", "--sandbox", "none"], root)
    for mode, (direct, ours, theirs) in json.loads(answer_of(root)["answers"][0]).items():
        added = [each["ms"] - direct["ms"] for each in (ours, theirs)]
        print(f"{mode}: direct {direct['rate']:.0f} a second, {direct['ms']:.2f} ms")
        for name, each, more in zip(("gateway", "LiteLLM"), (ours, theirs), added, strict=True):
            print(
                f"  {name} {each['rate']:6.0f} a second, +{more:6.2f} ms, {each['cpu_ms']:6.2f} CPU ms each"
            )
        print(
            f"  {ours['rate'] / theirs['rate']:.1f}x its rate, "
            f"1/{added[1] / added[0]:.1f} of its added latency, "
            f"1/{theirs['cpu_ms'] / ours['cpu_ms']:.1f} of its CPU"
        )


def ask_with_curl(root, prompt, *flags):
    body = json.dumps(
        {"model": "gpt-4o", "stream": "stream" in prompt, "messages": [{"role": "user", "content": prompt}]}
    )
    key = "authorization: Bearer {gateway_key}"
    write_project(root, "curl", ["-fsS", "-H", key, "-d", body, *flags, "{gateway_url}/chat/completions"])


def memory(root, options):
    ask_with_curl(root, "Hello.")
    for trials in options.trials:
        measured = measure([AGENTGAUGE, "run", "--repeat", trials, "--concurrency", 4], root)
        print(f"{trials:7,} trials: {measured}, {measured.main_mb:.0f} MB in agentgauge itself")


def replies(root, options):
    for prompt in ("Hello.", "huge", "huge stream"):
        ask_with_curl(root, prompt, "-o", "/dev/null", "-w", '{"bytes": %{size_download}}')
        measured, trial = measure([AGENTGAUGE, "run"], root), answer_of(root)
        tokens = trial["usage"]["agent"]["output_tokens"]
        print(f"{prompt:12} {trial['answers'][0]:22} {tokens} tokens, {measured}")


def breaks(root, options):
    """Memory where the agent hangs up on a huge stream, and where the provider cuts many streams."""
    hang_up = ["-o", "/dev/null", "--limit-rate", "100k", "--max-time", "1"]
    for prompt, flags, counts in (("huge stream", hang_up, (1, 4)), ("flaky stream", [], (40, 400))):
        ask_with_curl(root, prompt, *flags)
        for trials in counts:
            command = [AGENTGAUGE, "run", "--repeat", trials, "--concurrency", 20]
            measured = measure(command, root, codes=(0, 3))
            print(f"{prompt:12} {trials:4} trials: {measured.main_mb:.0f} MB in agentgauge itself")


def faults(root, options):
    for prompt in ("flaky", "flaky stream"):
        ask_with_curl(root, prompt)
        report = json.loads(
            measure(
                ["sh", "-c", f"{AGENTGAUGE} run --repeat 200 --concurrency 20 --json 2>/dev/null"], root
            ).output
        )
        retried = sum(trial["attempt"] > 1 for trial in report["trials"])
        print(f"{prompt:12} {report['summary']['passed']} of 200 passed, {retried} at a later attempt")


def main():
    cases = {case.__name__: case for case in (speed, memory, replies, breaks, faults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", default="speed", choices=cases)
    parser.add_argument("--requests", type=int, default=320)
    parser.add_argument("--trials", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    if not os.environ.get("IN_NAMESPACE"):
        again = ["sh", "-c", 'ip link set lo up && IN_NAMESPACE=1 exec "$@"', "sh", *sys.orig_argv]
        os.execvp("unshare", ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else []), *again])
    with (
        tempfile.TemporaryDirectory() as root,
        serving([sys.executable, PARTS, "provider", PROVIDER_PORT], PROVIDER_PORT, root),
    ):
        cases[options.case](Path(root), options)


if __name__ == "__main__":
    main()
