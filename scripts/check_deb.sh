#!/usr/bin/env bash
# Installs a package from scripts/package_deb.sh in a minimal Debian tree, runs the quick start's
# job there, and builds an example. Needs root or sudo. Usage: check_deb.sh PACKAGE
set -euo pipefail

if (($# != 1)) || [[ ! -f $1 ]]; then
  echo "Usage: check_deb.sh PACKAGE, where that is a .deb file" >&2
  exit 2
fi
((EUID == 0)) || exec sudo "$0" "$@"
package=$(realpath -- "$1")
# shellcheck source=scripts/bare_debian.sh
source "$(dirname "$0")/bare_debian.sh"

apt_install() {
  echo "Installing in the tree: $*" >&2
  as_root apt-get install -qq --yes --no-install-recommends "$@" >"$work/apt.log" 2>&1 ||
    { cat "$work/apt.log" >&2 && exit 1; }
}

make_tree apt
install --mode=644 "$package" "$tree/tmp/singa.deb"
as_root apt-get update -qq
apt_install /tmp/singa.deb dataset-fashion-mnist
examples=/usr/share/doc/singa/examples
lib=/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)

expect "the quick start's job runs" 0 "$short_run_ends" \
  singa train "$examples/fashion_mnist/job.conf" "${short_run[@]}"
expect "it brings neither MPI nor anything of NVIDIA's" 1 '^0$' \
  sh -c 'dpkg-query --show | grep --count --extended-regexp "openmpi|mpich|cuda|nvidia|cublas"'
if [[ -e $tree$lib/libsinga_cuda.so ]]; then
  expect "the CUDA module is found" 0 "file=$lib/libsinga_cuda.so" env LD_DEBUG=files singa devices
fi

apt_install g++ cmake make
expect "an example builds with no other development package, and runs" 0 '^0 mistakes' \
  sh -c "cmake -S $examples/embed -B embed && cmake --build embed --target embed && embed/embed"

((failures == 0))
