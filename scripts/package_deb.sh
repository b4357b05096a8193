#!/usr/bin/env bash
# Builds singa and makes a Debian package of it. Prints the package's path.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}" libopenmpi-dev dpkg-dev file xz-utils

# The prefix /usr selects Debian's multiarch folder. Changing it compiles nothing again.
cmake --preset release --log-level=WARNING >&2
prefix=$(sed -n 's/^CMAKE_INSTALL_PREFIX:PATH=//p' build/CMakeCache.txt)
trap 'cmake --preset release --log-level=WARNING "-DCMAKE_INSTALL_PREFIX=$prefix" >/dev/null' EXIT
build_target singa_cli -DCMAKE_INSTALL_PREFIX=/usr
build_target singa_static

umask 022
cpack --config build/CPackConfig.cmake -B build >&2
version=$(version_part MAJOR).$(version_part MINOR).$(version_part PATCH)
echo "$PWD/build/singa_${version}_$(dpkg --print-architecture).deb"
