#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that building singa needs. scripts/common.sh lists them.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}"
