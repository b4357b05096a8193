#!/usr/bin/env bash
# Installs what scripts/test.sh has built, moves the installation, and then uses it as others would:
# from the projects in examples/ and test/hosts/, through pkg-config, and on an old CPU.
set -euo pipefail
# shellcheck source=scripts/expect.sh
source "$(dirname "$0")/expect.sh"
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages binutils pkg-config qemu-user
source_dir=$PWD
hosts=$source_dir/test/hosts
soname=libsinga.so.$(version_part MAJOR).$(version_part MINOR)
work=$(realpath "$(mktemp --directory)")
trap 'rm -rf "$work"' EXIT

cmake --install build --prefix "$work/first" >/dev/null
prefix=$work/moved
mv "$work/first" "$prefix"
lib=$(dirname "$(find "$prefix" -name libsinga.so)")
singa=$prefix/bin/singa
cd "$work"
export SINGA_DEVICE=cpu
unset LD_LIBRARY_PATH SINGA_CUDA_MODULE SINGA_CURL_MODULE SINGA_MPI_MODULE

# Builds a project in a folder of its name. Further arguments go to CMake's configure step.
build_project() {
  local name=${1##*/}
  {
    cmake -S "$1" -B "$name" -G Ninja -DCMAKE_PREFIX_PATH="$prefix" "${@:2}" &&
      cmake --build "$name" --parallel "$(nproc)"
  } >"$name.log" 2>&1 || { cat "$name.log" >&2 && exit 1; }
}

# Runs a command, and prints what it loads.
loads() { LD_DEBUG=files "$@"; }

check_installation() {
  expect "the command loads the moved library" 0 "$soname => $prefix/" ldd "$singa"
  expect "nothing leads back to the checkout" 1 '^$' \
    grep --recursive --binary-files=without-match --fixed-strings "$source_dir/" "$lib"
  local module
  for module in "$source_dir"/build/lib/libsinga_*.so; do
    [[ ! -e $module ]] || expect "${module##*/} is installed, and finds its libraries" 0 '^$' \
      sh -c "ldd '$lib/${module##*/}' >needs && ! grep 'not found' needs"
  done
  "$source_dir/scripts/check_interface.sh" "$prefix/include" "$lib/libsinga.so" ||
    failures=$((failures + 1))
}

check_examples() {
  local package name without=() job=$source_dir/examples/custom_layer/job.conf
  for package in Protobuf OpenMP Threads ZLIB fmt; do
    without+=("-DCMAKE_DISABLE_FIND_PACKAGE_$package=ON")
  done
  for name in embed custom_layer custom_pool; do
    build_project "$prefix/share/doc/singa/examples/$name" "${without[@]}"
  done
  expect "embed" 0 '^0 mistakes' embed/embed
  expect "own_loop" 0 'squared is about 0\.2' embed/own_loop
  expect "gan" 0 'lie around [23]' embed/gan
  expect "layers_test" 0 FocalLoss custom_layer/layers_test
  expect "the plug-in trains" 0 '"finished": ?true' \
    "$singa" train "$job" --plugin custom_layer/libmy_layers.so --json
  expect "its gradients are right" 0 '[Gg]radient' \
    "$singa" check "$job" --plugin custom_layer/libmy_layers.so --gradients
  expect "custom_pool" 0 '^64 MiB: trained' custom_pool/custom_pool
  expect "a component says what it lacks" 1 'singa::static needs' \
    cmake -S "$hosts" -B lacking -G Ninja -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON
}

check_hosts() {
  build_project "$hosts"
  local link
  for link in shared static; do
    expect "$link: a layer is linked in" 0 '^layer Twice$' "hosts/plain_$link"
    expect "$link: the host defines LOG and CHECK" 0 '^mine: trained' "hosts/own_macros_$link"
    expect "$link: the host initialises glog" 0 'own_glog.*trained twice' "hosts/own_glog_$link"
    expect "$link: singa logs there when asked" 0 '^I.*rank 0 of 1' "hosts/own_glog_$link"
    expect "$link: the host has its own schemas" 0 \
      '^job.proto office.JobProto onnx.proto onnx.ModelProto$' "hosts/own_schemas_$link"
    expect "$link: the host has an extension block" 0 '^trained$' "hosts/extension_$link"
    [[ ! -e $lib/libsinga_cuda.so ]] || expect "$link: the CUDA module is found" 0 \
      "calling init: $lib/libsinga_cuda.so" loads "hosts/plain_$link" devices
  done
  expect "static: every built-in type is there" 0 '^layer kConvolution$' \
    sh -c 'hosts/plain_shared >types && hosts/plain_static | diff types - && cat types'
  expect "static: libsinga.so is not loaded" 1 '^0$' sh -c 'ldd hosts/plain_static | grep -c libsinga'
  expect "shared: a plug-in is loaded" 0 '^layer Swish$' \
    hosts/plain_shared plugin custom_layer/libmy_layers.so
  expect "static: a plug-in is refused" 1 static hosts/plain_static plugin custom_layer/libmy_layers.so

  cp "$hosts/extension.conf" hosts
  expect "a job's plug-in has an extension block" 0 '"params": ?18\b' \
    "$singa" check hosts/extension.conf --json
  expect "that job trains" 0 '"finished": ?true' "$singa" train hosts/extension.conf --json
}

check_pkg_config() {
  # No other package's file is in reach.
  local flags shared static query=(env "PKG_CONFIG_LIBDIR=$lib/pkgconfig" pkg-config singa)
  read -ra flags < <("${query[@]}" --cflags)
  read -ra shared < <("${query[@]}" --libs)
  read -ra static < <("${query[@]}" --libs --static | sed 's/-lsinga/-l:libsinga.a/')
  g++ -std=c++20 "${flags[@]}" -c "$hosts/plain.cc"
  g++ plain.o "${shared[@]}" -o pc_shared
  g++ plain.o "${static[@]}" -o pc_static
  expect "pkg-config links the shared library" 0 '^layer Twice$' env LD_LIBRARY_PATH="$lib" ./pc_shared
  expect "pkg-config links the static one" 0 '^layer Twice$' ./pc_static
  gcc -std=c99 -Wall -Wextra -Wpedantic -Werror "${flags[@]}" \
    "$prefix/share/doc/singa/examples/c_api/classify.c" "${shared[@]}" -o classify
  expect "a C program trains and predicts" 0 '^class 0: late with (0\.[89]|1\.)' \
    env LD_LIBRARY_PATH="$lib" ./classify
}

check_old_cpu() {
  [[ $(uname -m) == x86_64 ]] || return 0
  expect "it trains on a CPU without AVX" 0 '"finished": ?true' \
    qemu-x86_64 -cpu Nehalem "$singa" train "$hosts/convolution.conf" --threads 2 --json
}

check_installation
check_examples
check_hosts
check_pkg_config
check_old_cpu
((failures == 0))
