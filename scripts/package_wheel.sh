#!/usr/bin/env bash
# Builds singa and makes a wheel of the Python package, with the libraries that it needs. Prints the
# wheel's path. scripts/check_wheel.sh tries it.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/licences.sh
source scripts/licences.sh

install_packages "${build_packages[@]}" binutils
tools=$(python_environment wheel auditwheel==6.8.2 scikit-build-core==1.2.1 wheel==0.48.0 \
  patchelf==0.17.2.4)
PATH=$tools/bin:$PATH # Debian 12's patchelf is too old for auditwheel.
build_target singa_python

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
umask 022

# The files of the existing build stand in for the build that pip would start.
mkdir "$work/source"
cp --recursive --parents pyproject.toml README.md LICENSE include/singa/core/version.h \
  python/singa/{*.py,py.typed} python/singa_command/*.py "$work/source"
package=$work/source/python/singa
cmake --install build --component python --strip --prefix "$package/.." >/dev/null
# shellcheck disable=SC2016  # The loader expands $ORIGIN.
patchelf --set-rpath '$ORIGIN/../lib' "$package/bin/singa"

# auditwheel gives its copies names of their own, so that they cannot clash with those of PyTorch
# or of Python itself. The host provides NVIDIA's libraries, MPI and libcurl, as for the tarball.
for_host=()
for library in 'libcuda*' 'libcudnn*' 'libcublas*' 'libnccl*' 'libnv*' 'libmpi*' 'libcurl*' \
  'libsinga*'; do
  for_host+=(--exclude "$library")
done
"$tools/bin/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work/plain" \
  --config-settings=wheel.cmake=false --config-settings=wheel.platlib=true "$work/source" >&2
"$tools/bin/auditwheel" repair "${for_host[@]}" --wheel-dir "$work/repaired" "$work"/plain/*.whl \
  2>"$work/log" || { cat "$work/log" >&2 && exit 1; }

"$tools/bin/wheel" unpack --dest "$work/unpacked" "$work"/repaired/*.whl >/dev/null
unpacked=("$work"/unpacked/*)
packages=()
for copy in "${unpacked[0]}"/singa.libs/*; do
  name=$(basename "$copy" | sed -E 's/-[0-9a-f]{8}\././')
  packages+=("$(package_of "/usr/lib/$(uname -m)-linux-gnu/$name")")
done
copy_licences "$(echo "${unpacked[0]}"/*.dist-info)/licenses" "$package/lib/libsinga_cuda.so" \
  "${packages[@]}"
"$tools/bin/wheel" pack --dest-dir build "${unpacked[0]}" >/dev/null
echo "$PWD/build/$(basename "$work"/repaired/*.whl)"
