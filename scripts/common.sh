# shellcheck shell=bash
# What the scripts share. Sourcing it changes to the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Installs those of the named Debian or Ubuntu packages that are missing, saying so first.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Continuing, in the hope that you have: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing with apt-get: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

# shellcheck disable=SC2034  # The scripts that source this use it.
build_packages=(
  g++ cmake ninja-build ccache protobuf-compiler libprotobuf-dev libdnnl-dev
  libcli11-dev libfmt-dev nlohmann-json3-dev libxxhash-dev zlib1g-dev
  libzmq3-dev liblmdb-dev libpcre2-dev libutf8proc-dev libonnx-dev libzip-dev libexpat1-dev
  libjpeg-dev libpng-dev libwebp-dev libtiff-dev libgif-dev libstb-dev libgoogle-glog-dev
)
# For the module that downloads.
build_packages+=(libcurl4-openssl-dev libssl-dev ca-certificates)
# In Ubuntu 22.04, libzmq3-dev has the C++ header too.
grep -qs jammy /etc/os-release || build_packages+=(cppzmq-dev)

# shellcheck disable=SC2034
test_packages=(libgtest-dev libgmock-dev libopenmpi-dev openmpi-bin libonnx-testdata)
# shellcheck disable=SC2034
sanitizer_packages=(clang-22 llvm-22 libomp-22-dev libclang-rt-22-dev)

# Prints MAJOR, MINOR or PATCH of singa's version.
version_part() {
  sed -n "s/^#define SINGA_VERSION_$1 //p" include/singa/core/version.h
}

has_cuda() { command -v nvcc >/dev/null || [[ -x /usr/local/cuda/bin/nvcc ]]; }

# Debian has no package of cudnn-frontend, so its headers come from NVIDIA's wheel.
cudnn_frontend_version=1.35.1
cudnn_frontend=${XDG_CACHE_HOME:-$HOME/.cache}/singa/cudnn-frontend-$cudnn_frontend_version
install_cudnn_frontend() {
  [[ ! -d $cudnn_frontend/include ]] || return 0
  install_packages python3-pip
  echo "Installing with pip into $cudnn_frontend: nvidia-cudnn-frontend" >&2
  /usr/bin/python3 -m pip install --quiet --no-deps --no-compile --upgrade --only-binary=:all: \
    --target "$cudnn_frontend" "nvidia-cudnn-frontend==$cudnn_frontend_version" >&2
}

# Prints the folder of a cached Python environment. Takes its name, and the packages that it has.
python_environment() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/singa/$1
  shift
  if [[ $(cat "$folder/installed" 2>/dev/null) != "$*" ]]; then
    install_packages python3-venv
    echo "Installing with pip into $folder: $*" >&2
    /usr/bin/python3 -m venv --clear "$folder" >&2 && "$folder/bin/pip" install --quiet "$@" >&2 ||
      return
    echo "$*" >"$folder/installed"
  fi
  echo "$folder"
}

# Builds a target in build/. Further arguments go to CMake's configure step.
build_target() {
  local target=$1
  shift
  ! has_cuda || install_cudnn_frontend
  CMAKE_INCLUDE_PATH=$cudnn_frontend/include${CMAKE_INCLUDE_PATH:+:$CMAKE_INCLUDE_PATH} \
    cmake --preset release --log-level=WARNING "$@" >&2
  cmake --build --preset release --parallel "$(nproc)" --target "$target" >&2
}
