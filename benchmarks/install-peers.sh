#!/usr/bin/env bash
# Installs the peers that `make bench` compares with, under .cache/peers. Needs micromamba, for Node.
set -euo pipefail
peers="$(cd "$(dirname "$0")/.." && pwd)/.cache/peers"
python3 -m venv "$peers/python"
"$peers/python/bin/pip" install --quiet inspect-ai openai pydantic-evals aiohttp
[ -x "$peers/node/bin/node" ] || micromamba create --quiet --yes --prefix "$peers/node" -c conda-forge 'nodejs>=22'
PATH="$peers/node/bin:$PATH" npm install --global --prefix "$peers/node" --silent promptfoo
python3 -m venv "$peers/../litellm"
"$peers/../litellm/bin/pip" install --quiet 'litellm[proxy]'
