#!/usr/bin/env bash
# Runs libFuzzer on singa's parsers, under AddressSanitizer and UBSan, with one target on each core.
# Usage: fuzz.sh [SECONDS [TARGET...]]. The default is 300 seconds for each target.
# build-fuzz/fuzz/TARGET has its corpus, which later runs go on from, its log, and any input that
# failed. To try one again: SINGA_FUZZ_TARGET=TARGET build-fuzz/bin/singa_fuzz ABSOLUTE_PATH
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

seconds=${1:-300}
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: fuzz.sh [SECONDS [TARGET...]]" >&2
  exit 2
fi

install_packages "${build_packages[@]}" libgtest-dev libgmock-dev "${sanitizer_packages[@]}"
cmake --preset fuzz --log-level=WARNING >&2
cmake --build --preset fuzz --parallel "$(nproc)" >&2

fuzz() {
  local seconds=$1 target=$2 folder=$PWD/build-fuzz/fuzz/$2
  mkdir -p "$folder"
  # Most targets write each input to a file, so that should be in memory.
  if TMPDIR=/dev/shm SINGA_FUZZ_TARGET=$target SINGA_FUZZ_CORPUS=$folder/corpus \
    build-fuzz/bin/singa_fuzz "$folder/corpus" -max_total_time="$seconds" -timeout=20 \
    -artifact_prefix="$folder/" >"$folder/log" 2>&1; then
    echo "$target: $(tail -1 "$folder/log")"
  else
    echo "$target: FAILED; see $folder/log"
    return 1
  fi
}
export -f fuzz

targets=("${@:2}")
((${#targets[@]} > 0)) || mapfile -t targets < <(build-fuzz/bin/singa_fuzz)
printf '%s\n' "${targets[@]}" | xargs --max-args=1 --max-procs="$(nproc)" bash -c 'fuzz "$@"' - "$seconds"
