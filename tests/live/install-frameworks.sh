#!/usr/bin/env bash
# Installs the agent frameworks that test_frameworks.py runs, under .cache/frameworks. Needs npm.
set -euo pipefail
installs="$(cd "$(dirname "$0")/../.." && pwd)/.cache/frameworks"
python3 -m venv "$installs"
"$installs/bin/pip" install --quiet openai anthropic google-genai openai-agents langgraph langchain \
  langchain-openai 'pydantic-ai-slim[anthropic]'
npm install --silent --prefix "$installs/node" ai @ai-sdk/openai zod
