#!/usr/bin/env bash
# VNN-COMP: have the engine compiled. The instance is not looked at. Arguments: v1 CATEGORY NETWORKS PROPERTY.
set -euo pipefail
[ "${1-}" = v1 ] && [ $# -eq 4 ] || { echo "usage: $0 v1 CATEGORY NETWORKS PROPERTY" >&2; exit 1; }
here=$(cd "$(dirname "$0")" && pwd)
PATH="$here/.venv/bin:$PATH" EXACTNN_COMPILE=always exactnn range "$here/../examples/spirals.onnx" --domain -1:1 >/dev/null
