#!/usr/bin/env bash
# Runs the container tests on Docker and as a user who is not root. `make test` covers podman as root.
# Needs root, the programs that .ci/run installs, .venv, and the image that test-image.sh builds.
set -euo pipefail
cd "$(dirname "$0")/.."
image=localhost/agentgauge-test:1
user=agentgauge-test
# Not under the checkout or TMPDIR: the user must reach it, and socket paths must be short.
scratch=$(mktemp -d /tmp/agentgauge-ci.XXXXXX)
chmod 755 "$scratch"

clean_up() {
  [ -z "${daemon:-}" ] || { kill "$daemon" && wait "$daemon"; } || true
  # Ends the process that holds rootless podman's namespaces.
  as_user podman system migrate > /dev/null 2>&1 || true
  rm -rf --one-file-system "$scratch" || true
}
trap clean_up EXIT

as_user() {
  (cd "$scratch/tree" && setpriv --reuid "$user" --regid "$user" --clear-groups env --ignore-environment \
    PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin LANG=C.UTF-8 HOME="$scratch/home" XDG_RUNTIME_DIR="$scratch/run" \
    XDG_DATA_HOME="$scratch/home/data" DOCKER_HOST="$DOCKER_HOST" AGENTGAUGE_NO_SKIPS=1 "$@")
}

id "$user" > /dev/null 2>&1 || useradd --no-create-home --user-group "$user"

# An engine of our own, which leaves the machine's Docker and its network settings alone.
export DOCKER_HOST=unix://$scratch/docker.sock
echo '{}' > "$scratch/daemon.json"
dockerd --config-file "$scratch/daemon.json" --host "$DOCKER_HOST" --group "$user" --pidfile "$scratch/docker.pid" \
  --data-root "$scratch/docker" --exec-root "$scratch/exec" \
  --bridge=none --iptables=false --ip-forward=false --ip-masq=false > "$scratch/docker.log" 2>&1 &
daemon=$!

# The checkout and its Python may lie in root's home, so the user gets a copy on the system's Python.
mkdir "$scratch"/{tree,home,run,tmp}
cp -rL src tests pyproject.toml constraints.txt README.md "$scratch/tree"
.venv/bin/uv venv --quiet --no-project --python /usr/bin/python3 "$scratch/venv"
.venv/bin/uv pip install --quiet --python "$scratch/venv" --constraint constraints.txt --link-mode copy \
  --editable "$scratch/tree[dev]"
podman save --quiet --output "$scratch/image.tar" "$image"
chown -R "$user:" "$scratch"/{tree,home,run,tmp,venv,image.tar}

timeout 60 sh -c 'until docker info > /dev/null 2>&1; do sleep 0.5; done' || { cat "$scratch/docker.log"; exit 1; }
docker load --quiet --input "$scratch/image.tar"
as_user podman load --quiet --input "$scratch/image.tar"

pytest=(-m pytest --quiet --numprocesses $(($(nproc) + 1)) --dist worksteal --basetemp "$scratch/tmp/pytest" -p no:cacheprovider)
all=(tests/sandbox tests/tasks/test_harbor.py tests/gateway/test_reach.py tests/conversations/test_tools.py
  tests/importers -k '(container or harbor or bundles) and not podman')
few=(tests/sandbox/test_container.py tests/tasks/test_harbor.py -k 'are_mounted or only_a_reward')

echo "Docker, not as root"
as_user AGENTGAUGE_CONTAINER_ENGINE=docker "$scratch/venv/bin/python" "${pytest[@]}" "${all[@]}"
echo "Rootless podman"
as_user "$scratch/venv/bin/python" "${pytest[@]}" "${few[@]}"
echo "Docker, as root"
AGENTGAUGE_CONTAINER_ENGINE=docker AGENTGAUGE_NO_SKIPS=1 .venv/bin/python "${pytest[@]}" "${few[@]}"
