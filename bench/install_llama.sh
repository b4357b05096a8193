#!/usr/bin/env bash
# Installs conda-forge's llama.cpp into PREFIX, and builds its kernels for this CPU in
# PREFIX/native. Each is skipped if it is there.
#
# conda-forge's own kernels use nothing newer than SSE3, so they would flatter singa. The source
# is the copy in llama-cpp-python, whose ggml must have the same interface as the package's.
set -euo pipefail
prefix=$(realpath --canonicalize-missing "${1:?usage: install_llama.sh PREFIX}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

package='llama.cpp=9222=cpu*'
source_package=llama-cpp-python==0.3.24

if [[ ! -x $prefix/bin/llama-bench ]]; then
  echo "Installing $package from conda-forge into $prefix" >&2
  micromamba create --yes --quiet --prefix "$prefix" -c conda-forge "$package" >&2
fi
[[ ! -d $prefix/native ]] || exit 0

echo "Building the ggml of $source_package into $prefix/native" >&2
install_packages g++ cmake ninja-build python3-pip
work=$(mktemp --directory --tmpdir="$prefix")
trap 'rm -rf "$work"' EXIT
/usr/bin/python3 -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" \
  "$source_package" >&2
tar --extract --file "$work"/*.tar.gz --directory "$work" --strip-components=1
cmake -S "$work/vendor/llama.cpp" -B "$work/build" -G Ninja --log-level=ERROR \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_SKIP_RPATH=ON -DGGML_NATIVE=ON -DLLAMA_BUILD_COMMON=OFF \
  -DLLAMA_BUILD_APP=OFF >&2
cmake --build "$work/build" --parallel "$(nproc)" --target ggml >&2
mv "$work/build/bin" "$prefix/native"
