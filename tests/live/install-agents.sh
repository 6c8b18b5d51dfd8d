#!/bin/sh
# Installs the real agent CLIs that the live checks drive, and Harbor, under .cache/agents. Needs micromamba.
set -eu
home=$(cd "$(dirname "$0")/../.." && pwd)/.cache/agents
mkdir -p "$home/bin"

[ -d "$home/node" ] || micromamba create -q -y -p "$home/node" -c conda-forge 'nodejs>=22'
PATH=$home/node/bin:$PATH
# The install scripts of these two put their native programs in place.
npm install --global --prefix "$home" --no-audit --no-fund --allow-scripts=@anthropic-ai/claude-code,opencode-ai \
    @anthropic-ai/claude-code @openai/codex @google/gemini-cli @qwen-code/qwen-code opencode-ai

[ -d "$home/python" ] || micromamba create -q -y -p "$home/python" -c conda-forge python=3.12
for package in mini-swe-agent harbor; do
    [ -d "$home/$package" ] || "$home/python/bin/python" -m venv "$home/$package"
    "$home/$package/bin/pip" install -q "$package"
done
"$home/harbor/bin/pip" install -q podman-compose
ln -sf "$home/mini-swe-agent/bin/mini" "$home/node/bin/node" "$home/bin/"
