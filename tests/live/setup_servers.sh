#!/bin/sh
# Installs what the live checks of model servers need under .cache/: llama.cpp, a small model, and the
# MCP filesystem server. Needs micromamba and python3. Parts that are already there are kept.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cache=$here/../../.cache
mkdir -p "$cache"
cd "$cache"

[ -x llama/bin/llama-server ] || micromamba create -y -q -p "$PWD/llama" -c conda-forge 'llama.cpp=*=cpu*'

if [ ! -f smollm2.gguf ]; then
    python3 -m venv --clear gguf-tools
    gguf-tools/bin/pip install -q gguf huggingface_hub safetensors
    HF_HOME=$PWD/gguf-tools/hub gguf-tools/bin/python "$here/../../examples/write_gguf.py" smollm2.partial
    mv smollm2.partial smollm2.gguf
    rm -rf gguf-tools
fi

if [ ! -x mcp-filesystem/bin/mcp-server-filesystem ]; then
    micromamba create -y -q -p "$PWD/mcp-filesystem" -c conda-forge 'nodejs>=22'
    PATH=$PWD/mcp-filesystem/bin:$PATH \
        npm install --silent --global --prefix "$PWD/mcp-filesystem" @modelcontextprotocol/server-filesystem
fi
