#!/usr/bin/env bash
# Builds singa with its tests and runs them. Any arguments go to CMake's configure step.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}"
if has_cuda; then
  install_packages libboost-context-dev # For the simulated GPU.
fi
build_target all -DSINGA_BUILD_TESTS=ON "$@"
ctest --preset release --verbose
