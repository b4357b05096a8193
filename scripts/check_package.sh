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
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages mmdebstrap xz-utils
host_suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
suite=${2:-$host_suite}
# shellcheck disable=SC2016  # apt expands it.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' "Codename: $host_suite" | sed -n 1p)
[[ -n $mirror ]] || fail "apt knows no Debian mirror for $host_suite. Run apt-get update on Debian"

# Every mount is made in a namespace that ends with its command, so none lies under this folder when
# it is removed.
work=$(mktemp --directory)
trap 'rm -rf --one-file-system "$work"' EXIT
tree=$work/tree
home='/home/some one'
installed="$home/odd folder"
isolated=(unshare --mount --pid --fork --kill-child)

mkdir -p "$work/unpacked"
tar --extract --file="$tarball" --directory="$work/unpacked" --strip-components=1 ||
  fail "$tarball cannot be unpacked"
echo "Making a minimal Debian $suite" >&2
"${isolated[@]}" mmdebstrap --quiet --mode=root --variant=essential "$suite" "$tree" "$mirror"
install --directory --owner=65534 --group=65534 "$tree$home"
mv "$work/unpacked" "$tree$installed"

as_user() {
  "${isolated[@]}" --net --mount-proc=/proc --root="$tree" --wd="$home" \
    setpriv --reuid=65534 --regid=65534 --clear-groups \
    env --ignore-environment HOME="$home" PATH=/usr/bin:/bin timeout 120 "$@"
}

# Runs a command in the tree. It must end with the status, and print a match of the pattern.
failures=0
expect() {
  local what=$1 wanted=$2 pattern=$3 status=0 output
  shift 3
  output=$(as_user "$@" 2>&1 </dev/null) || status=$?
  if ((status == wanted)) && grep --quiet --extended-regexp -- "$pattern" <<<"$output"; then
    echo "passed: $what"
  else
    echo "FAILED: $what. Expected status $wanted and /$pattern/, but got status $status and:"
    echo "    ${output//$'\n'/$'\n'    }"
    failures=$((failures + 1))
  fi
}

singa=$installed/bin/singa
job=$installed/bench/jobs/cnn.conf
expect "the user is not root" 0 '^65534$' id --user
expect "it trains on the CPU" 0 '"finished": ?true, ?"step": ?5\b' \
  "$singa" train "$job" --device cpu --set train_steps=5 --out run --json
expect "the model is written" 0 '^[1-9]' stat --format=%s run/model.safetensors

if [[ $tarball == *-cpu.tar.xz ]]; then
  reason='CUDA|cuda'
else
  reason=driver
  # Nothing loads the module without a driver, so ask the loader what it would lack.
  # shellcheck disable=SC2016  # The shell in the tree expands it.
  expect "the CUDA module lacks only the libraries in REQUIRES" 0 '^complete$' bash -c '
    found=$(ldd "$1/lib/libsinga_cuda.so" 2>&1) || exit
    grep "not found" <<<"$found" | grep -vFf <(sed -n "s/, for a GPU$//p" "$1/REQUIRES") ||
      echo complete' - "$installed"
fi
expect "--device cuda:0 says what is missing" 2 "$reason" \
  "$singa" train "$job" --device cuda:0 --out gpu_run
expect "check.sh says that there is no GPU" 2 'no usable GPU' "$installed/check.sh" --out report
expect "check.sh saves singa's reason" 0 "$reason" sed '/^== summary/Q' report/check.log

((failures == 0)) || exit 1
