#!/usr/bin/env bash
# Builds singa for the CPU in build-current/, with conda-forge's compiler and libraries, and runs the
# tests. It compiles everything, and needs micromamba. Any arguments go to CMake's configure step.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

if ! command -v micromamba >/dev/null; then
  echo "check_current_libraries.sh needs micromamba on PATH" >&2
  exit 2
fi
environment=${XDG_CACHE_HOME:-$HOME/.cache}/singa/current-libraries
if [[ ! -d $environment/conda-meta ]]; then
  micromamba create --yes --quiet --prefix "$environment" --override-channels --channel conda-forge \
    cxx-compiler cmake ninja pkg-config libcurl openssl 'onednn>=3=omp*' 'libprotobuf>=5' \
    cli11 fmt nlohmann_json xxhash zlib zeromq cppzmq lmdb pcre2 glog gtest gmock \
    libjpeg-turbo libpng libwebp-base libtiff giflib stb libzip expat \
    libutf8proc
fi
# Only the Python package has ONNX's schema, and nothing else of it is needed.
if [[ ! -d $environment-onnx/conda-meta ]]; then
  micromamba create --yes --quiet --prefix "$environment-onnx" --override-channels \
    --channel conda-forge --no-deps onnx
fi
schema=$(find "$environment-onnx" -name onnx.proto -print -quit)
micromamba list --prefix "$environment" | grep --extended-regexp ' (gxx|onednn|libprotobuf|fmt) '

inside=(micromamba run --prefix "$environment")
"${inside[@]}" cmake --preset release -B build-current --log-level=WARNING \
  -DCMAKE_PREFIX_PATH="$environment" -DSINGA_BUILD_TESTS=ON -DSINGA_CUDA=OFF -DSINGA_MPI=OFF \
  -DONNX_SCHEMA="$schema" "$@"
"${inside[@]}" cmake --build build-current --parallel "$(nproc)"
"${inside[@]}" ctest --test-dir build-current --output-on-failure --no-tests=error
