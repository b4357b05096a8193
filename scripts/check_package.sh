#!/usr/bin/env bash
# Tries a tarball from scripts/package.sh as an unprivileged user, on a Debian system that has only
# the essential packages and no GPU. Needs root or sudo, and a Debian host, whose mirror it uses.
# Usage: check_package.sh TARBALL [SUITE]. The default suite is the host's.
set -euo pipefail

fail() {
  echo "check_package.sh: $1" >&2
  exit 2
}

(($# == 1 || $# == 2)) || fail "usage: check_package.sh TARBALL [SUITE]"
[[ -f $1 ]] || fail "$1 is not a file"
((EUID == 0)) || exec sudo "$0" "$@"
tarball=$(realpath -- "$1")
# shellcheck source=scripts/bare_debian.sh
source "$(dirname "$0")/bare_debian.sh"

install_packages xz-utils
mkdir -p "$work/unpacked"
tar --extract --file="$tarball" --directory="$work/unpacked" --strip-components=1 ||
  fail "$tarball cannot be unpacked"
make_tree essential "${2:-}"
installed="$home/odd folder"
mv "$work/unpacked" "$tree$installed"

# Nothing loads a module without its libraries, so this asks the loader what it would lack.
expect_complete() {
  local module=$1 purpose=$2
  # shellcheck disable=SC2016  # The shell in the tree expands it.
  expect "$module lacks only what REQUIRES lists for $purpose" 0 '^complete$' bash -c '
    found=$(ldd "$1/lib/$2" 2>&1) || exit
    grep "not found" <<<"$found" | grep -vFf <(sed -n "s/, for $3$//p" "$1/REQUIRES") ||
      echo complete' - "$installed" "$module" "$purpose"
}

singa=$installed/bin/singa
job=$installed/bench/jobs/cnn.conf
expect "the user is not root" 0 '^65534$' id --user
expect "it trains on the CPU" 0 '"finished": ?true, ?"step": ?5\b' \
  "$singa" train "$job" --device cpu --set train_steps=5 --out run --json
expect "the model is written" 0 '^[1-9]' stat --format=%s run/model.safetensors

two_workers=("$singa" train "$job" --device cpu --threads 1 --set train_steps=5
  --set cluster.nworkers_per_group=2)
expect "two processes train" 0 '2 workers in 2 processes' "${two_workers[@]}" --out ipc
expect "two processes train with servers, over encrypted TCP" 0 '2 servers' \
  "${two_workers[@]}" --set cluster.nservers_per_group=2 --set cluster.tcp=true --out tcp
expect "both write the same model" 0 '^$' cmp ipc/model.safetensors tcp/model.safetensors

expect_complete libsinga_curl.so downloads

if [[ -e $tree$installed/lib/libsinga_mpi.so ]]; then
  expect_complete libsinga_mpi.so MPI
  # These variables are how mpirun tells a process its place.
  # shellcheck disable=SC2016  # The shell in the tree expands it.
  expect "libmpi is not bundled, and ranks train without it" 0 'libmpi.*meet in the run folder' bash -c '
    export OMPI_COMM_WORLD_SIZE=2
    OMPI_COMM_WORLD_RANK=1 "$@" &
    OMPI_COMM_WORLD_RANK=0 "$@" && wait $!' - "${two_workers[@]}" --out ranks
fi

if [[ $tarball == *-cpu.tar.xz ]]; then
  reason='CUDA|cuda'
else
  reason=driver
  expect_complete libsinga_cuda.so 'a GPU'
fi
expect "--device cuda:0 says what is missing" 2 "$reason" \
  "$singa" train "$job" --device cuda:0 --out gpu_run
expect "check.sh says that there is no GPU" 2 'no usable GPU' "$installed/check.sh" --out report
expect "check.sh saves singa's reason" 0 "$reason" sed '/^== summary/Q' report/check.log

((failures == 0)) || exit 1
