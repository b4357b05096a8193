#!/usr/bin/env bash
# Runs the README's two commands on the last commit, in a minimal Debian tree. Then it installs the
# Python package there from a git URL, and builds with FetchContent. It compiles everything twice.
# Needs root or sudo. Usage: check_readme.sh [SUITE]. The default suite is the host's.
set -euo pipefail

((EUID == 0)) || exec sudo "$0" "$@"
# shellcheck source=scripts/bare_debian.sh
source "$(dirname "$0")/bare_debian.sh"

make_tree apt "${1:-}"
# Not shallow: the partial clone that pip would make of that never ends with Debian 12's git.
git -c safe.directory="$PWD" clone --quiet "file://$PWD" "$tree/root/singa"
# The tree trusts what the host does, so that pip gets through the same proxies.
cp --archive --parents /usr/local/share/ca-certificates "$tree"
as_root singa/scripts/quickstart.sh
as_root test -s singa/runs/fashion_mnist/model.safetensors
as_root singa/scripts/test.sh

as_root apt-get install -qq --yes --no-install-recommends git >/dev/null
as_root singa/scripts/check_wheel.sh git+file:///root/singa
as_root singa/scripts/check_fetch.sh
