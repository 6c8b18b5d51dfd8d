#!/usr/bin/env bash
# Installs the tracing libraries that test_tracing.py runs, under .cache/tracing.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
install() {
  local venv="$root/.cache/tracing/$1"
  shift
  "$root/.venv/bin/uv" venv --quiet --allow-existing --python "$root/.venv/bin/python" "$venv"
  "$root/.venv/bin/uv" pip install --quiet --python "$venv/bin/python" "$@"
}
otel=(openai opentelemetry-sdk opentelemetry-exporter-otlp-proto-http)
install genai "${otel[@]}" opentelemetry-instrumentation-genai-openai 'pydantic-ai-slim[openai]'
# Its predecessor, which writes messages as log records, does not declare all that it needs.
install genai-v2 "${otel[@]}" opentelemetry-instrumentation-openai-v2 'opentelemetry-util-genai<1' httpx
install openllmetry "${otel[@]}" opentelemetry-instrumentation-openai
install openinference "${otel[@]}" anthropic langchain langchain-openai openai-agents \
  openinference-instrumentation-{openai,anthropic,langchain,openai-agents}
install platforms openai langfuse langsmith langchain langchain-openai
install llamaindex "${otel[@]}" llama-index-core llama-index-llms-openai llama-index-embeddings-openai \
  openinference-instrumentation-llama-index
install metrics scikit-learn
