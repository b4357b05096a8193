#!/usr/bin/env bash
# Builds the tests with a sanitizer, and runs them. Usage: sanitize.sh asan|tsan [CTEST_OPTION...]
# Each is a CMake preset: asan has AddressSanitizer and UBSan, and tsan has ThreadSanitizer.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

preset=${1:-}
if [[ $preset != asan && $preset != tsan ]]; then
  echo "usage: sanitize.sh asan|tsan [CTEST_OPTION...]" >&2
  exit 2
fi

install_packages "${build_packages[@]}" "${test_packages[@]}" "${sanitizer_packages[@]}"
cmake --preset "$preset" --log-level=WARNING >&2
cmake --build --preset "$preset" --parallel "$(nproc)" >&2

# A test may expect a process to fail, or start it again, so findings also go to files.
rm -f "build-$preset"/finding.*
status=0
ctest --preset "$preset" "${@:2}" || status=$?
for finding in "build-$preset"/finding.*; do
  [[ -s $finding ]] || continue
  echo "$finding: $(grep --max-count=1 SUMMARY "$finding" || head -1 "$finding")"
  status=1
done
exit "$status"
