#!/usr/bin/env bash
# VNN-COMP: decide one instance over the reals. Arguments: v1 CATEGORY NETWORKS PROPERTY RESULT SECONDS.
set -uo pipefail
[ "${1-}" = v1 ] && [ $# -eq 6 ] || { echo "usage: $0 v1 CATEGORY NETWORKS PROPERTY RESULT SECONDS" >&2; exit 1; }
here=$(cd "$(dirname "$0")" && pwd)
answer=$(PATH="$here/.venv/bin:$PATH" exactnn verify "$4" --network "$3" --over-reals --timeout "$6")
case "$?:$answer" in
  0:unsat | 1:sat* | 3:unknown) ;;
  3:timed-out) answer=timeout ;;
  *) answer=error ;;
esac
printf '%s\n' "$answer" >"$5"
