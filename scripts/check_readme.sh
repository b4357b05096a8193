#!/usr/bin/env bash
# Runs the README's two commands on the last commit, in a minimal Debian tree. It compiles everything.
# Needs root or sudo. Usage: check_readme.sh [SUITE]. The default suite is the host's.
set -euo pipefail

((EUID == 0)) || exec sudo "$0" "$@"
# shellcheck source=scripts/bare_debian.sh
source "$(dirname "$0")/bare_debian.sh"

make_tree apt "${1:-}"
git -c safe.directory="$PWD" archive --prefix=singa/ HEAD | tar --extract --directory="$tree/root"
as_root singa/scripts/quickstart.sh
as_root test -s singa/runs/fashion_mnist/model.safetensors
as_root singa/scripts/test.sh
