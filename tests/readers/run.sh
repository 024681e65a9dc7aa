#!/usr/bin/env bash
# Usage: run.sh FOLDER SECONDS. Runs each fuzzer in FOLDER, starting from the stages of the benchmarks' kernels.
# A text that fails is left in FOLDER.
set -euo pipefail
folder=$(realpath "$1") seconds=$2
cd "$(dirname "$0")/../.."

TEGULA_DUMP_DIR="$folder/dump" python -m pytest -q --devices sim \
  tests/kernels/test_{benchmark_kernels,debugging,descriptors,inline_ptx,pairs,slices}.py

fuzz() {
  local name=$1 corpus="$folder/corpus-$1" stage
  shift
  mkdir -p "$corpus"
  for stage; do find "$folder/dump" -name "*.$stage" -size -16k -exec cp {} "$corpus" \;; done
  "$folder/fuzz_$name" -max_total_time="$seconds" -timeout=30 -artifact_prefix="$folder/$name-" "$corpus"
}

fuzz ir tile sched
fuzz lowering tile
find "$folder/dump" -name '*.sched' -exec sed -i '/^places /,/^}/d; s/ @[0-9]\+//' {} +  # which the emitter only passes on
fuzz emitting sched
fuzz ptx ptx
