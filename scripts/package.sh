#!/usr/bin/env bash
# Builds singa and packs it, with the libraries that it needs, into a tarball that runs from any
# folder. Prints the tarball's path. scripts/check_package.sh tries it on a clean system.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: package.sh [--cpu-only] [--from BUILD_DIR] [--out DIR]
  --cpu-only        Leaves out the CUDA module, and adds -cpu to the name
  --from BUILD_DIR  Packs what this folder holds, and builds nothing
  --out DIR         Where the tarball goes. Default: the build folder
TEXT
}

fail() {
  echo "package.sh: $1" >&2
  exit "${2:-1}"
}

cpu_only=false from='' out=''
while (($# > 0)); do
  case $1 in
    --cpu-only) cpu_only=true ;;
    --from | --out)
      [[ -n ${2:-} ]] || fail "$1 needs a folder" 2
      printf -v "${1#--}" %s "$(realpath --canonicalize-missing -- "$2")"
      shift
      ;;
    -h | --help) usage && exit ;;
    *) fail "\"$1\" is not an option; see --help" 2 ;;
  esac
  shift
done

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/licences.sh
source scripts/licences.sh

most_bytes=40000000
glibc='^(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util))\.so'
nvidia='^lib(cuda|cudart|cudnn.*|cublas.*|cufft|curand|cusolver|cusparse|nccl|nv.*)\.so'
# An MPI library works only with its own mpirun and plug-ins, and is built for its cluster's network.
mpi='^lib(mpi.*|open-(pal|rte)|pmix)\.so'
# The host's libcurl knows where its certificates are, and gets its security updates.
https='^lib(curl|crypto)\.so'
cxx_runtime='^lib(stdc\+\+|gcc_s)\.so'

build=${from:-$PWD/build}
out=${out:-$build}
ours=(bin/singa "lib/libsinga.so.$(version_part MAJOR).$(version_part MINOR)" lib/libsinga_curl.so)
$cpu_only || ours+=(lib/libsinga_cuda.so)

build_ours() {
  install_packages "${build_packages[@]}" libopenmpi-dev
  build_target singa_cli
  $cpu_only || build_target singa_cuda ||
    fail "the CUDA module did not build. It needs the CUDA toolkit and cuDNN; or pass --cpu-only"
}

# Copies what a file needs, and what that needs in turn, except for what the host must provide.
declare -A packages=() left_to_host=()
bundle_needs_of() {
  local file=$1 needs resolved name source folder package
  needs=$(patchelf --print-needed "$file")
  resolved=$(LD_LIBRARY_PATH=$build/lib ldd "$file")
  for name in $needs; do
    folder=$stage/lib
    [[ ! $name =~ $cxx_runtime ]] || folder=$stage/lib/fallback
    if [[ $name =~ $nvidia ]]; then
      left_to_host[$name]='a GPU'
    elif [[ $name =~ $mpi ]]; then
      left_to_host[$name]=MPI
    elif [[ $file == */libsinga_curl.so && $name =~ $https ]]; then
      left_to_host[$name]=downloads
    elif [[ ! $name =~ $glibc && ! -e $folder/$name ]]; then
      source=$(awk -v name="$name" '$1 == name && $3 ~ /^\// { print $3 }' <<<"$resolved")
      [[ -n $source ]] || fail "$file needs $name, which is not installed"
      package=$(package_of "$source") ||
        fail "$file needs $source, which is in no Debian package, so its licence is unknown"
      packages[$package]=1
      install -D "$source" "$folder/$name"
      bundle_needs_of "$source"
    fi
  done
}

# A process holds one C++ runtime, and the program takes the host's if there is one: a library that
# is loaded later may need a newer one than ours, and ours needs a newer glibc than the rest does.
# The libraries get an RPATH, which wins over LD_LIBRARY_PATH, as that often leads to CUDA's own
# libOpenCL. The programs get a RUNPATH, so that the host's folders do not win over it for the driver.
# shellcheck disable=SC2016  # The loader expands $ORIGIN.
set_run_paths() {
  local host
  host=/usr/lib/$(uname -m)-linux-gnu:/usr/lib64
  patchelf --set-rpath '$ORIGIN/../lib:'"$host"':$ORIGIN/../lib/fallback' "$stage"/bin/*
  patchelf --force-rpath --set-rpath '$ORIGIN:$ORIGIN/fallback' "$stage"/lib/*.so*
  patchelf --force-rpath --set-rpath '$ORIGIN' "$stage"/lib/fallback/*
}

# Prints the highest symbol version of a family, such as GLIBC, that any of the files needs.
version_needed() {
  readelf --version-info "${@:2}" | grep --only-matching "Name: $1_[0-9][0-9.]*" | cut -d_ -f2 |
    sort --version-sort | tail -1
}

write_requirements() {
  local files=("$stage"/bin/* "$stage"/lib/*.so*) library
  echo "glibc $(version_needed GLIBC "${files[@]}") and a libstdc++ with" \
    "GLIBCXX_$(version_needed GLIBCXX "${files[@]}"), or glibc" \
    "$(version_needed GLIBC "${files[@]}" "$stage"/lib/fallback/*) and no libstdc++"
  for library in "${!left_to_host[@]}"; do
    echo "$library, for ${left_to_host[$library]}"
  done | sort
}

install_packages patchelf binutils xz-utils "${header_only_packages[@]}"
[[ -n $from ]] || build_ours
for file in "${ours[@]}"; do
  [[ -f $build/$file ]] || case $file in
    *cuda*) fail "$build/$file is missing. Build the target singa_cuda, or pass --cpu-only" ;;
    *) fail "$build/$file is missing. Build the target singa_cli" ;;
  esac
done
if [[ -f $build/lib/libsinga_mpi.so ]]; then
  ours+=(lib/libsinga_mpi.so)
else
  echo "$build has no MPI module, so under mpirun the package will use ZeroMQ alone." >&2
fi

version=$(LD_LIBRARY_PATH=$build/lib "$build/bin/singa" --version)
name=singa-${version#singa }-linux-$(uname -m)
! $cpu_only || name+=-cpu
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
stage=$work/$name
umask 022

for file in "${ours[@]}"; do
  install -D "$build/$file" "$stage/$file"
done
for file in "${ours[@]}"; do
  bundle_needs_of "$build/$file"
done
set_run_paths
copy_licences "$stage/licenses" "$stage/lib/libsinga_cuda.so" "${!packages[@]}"
write_requirements >"$stage/REQUIRES"
cp --recursive packaging/. LICENSE examples "$stage"
cp --parents bench/*.py bench/jobs/*.conf bench/tasks/*.conf "$stage"

tar --create --directory="$work" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=u-w \
  "$name" | xz -3 --threads=0 >"$work/$name.tar.xz"
bytes=$(stat --format=%s "$work/$name.tar.xz")
((bytes < most_bytes)) || fail "the tarball has $bytes bytes, and must have fewer than $most_bytes"
mkdir -p "$out"
mv "$work/$name.tar.xz" "$out"
echo "Packed $((bytes / 1000)) kB, which needs:" >&2
cat "$stage/REQUIRES" >&2
echo "$out/$name.tar.xz"
