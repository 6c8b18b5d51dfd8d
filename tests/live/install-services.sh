#!/usr/bin/env bash
# Installs the servers that test_services.py and benchmarks/services.py run, under .cache/services.
# Needs micromamba, for the Node.js 22 that the Vercel AI SDK requires.
set -euo pipefail
installs="$(cd "$(dirname "$0")/../.." && pwd)/.cache/services"
python3 -m venv "$installs/python"
"$installs/python/bin/pip" install --quiet fastapi uvicorn langgraph langchain langchain-openai \
  'langgraph-cli[inmem]' 'pydantic-ai-slim[openai,ag-ui]'
[ -x "$installs/node/bin/node" ] || micromamba create -y -q -p "$installs/node" -c conda-forge 'nodejs=22'
PATH=$installs/node/bin:$PATH npm install --silent --prefix "$installs/npm" express ai @ai-sdk/openai zod \
  ai4@npm:ai@4
