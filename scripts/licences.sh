# shellcheck shell=bash
# The licences of what the tarball and the wheel hold beside singa. Source it after common.sh.

header_only_packages=(libcli11-dev nlohmann-json3-dev libonnx-dev)
# shellcheck disable=SC2154  # common.sh sets it.
[[ " ${build_packages[*]} " != *' cppzmq-dev '* ]] || header_only_packages+=(cppzmq-dev)

# Prints the package that installed a file. It may list it under /lib, which links to /usr/lib.
package_of() {
  local path
  path=$(realpath "$1")
  { dpkg-query --search "$path" || dpkg-query --search "${path#/usr}"; } 2>/dev/null | cut -d: -f1
}

# Usage: copy_licences FOLDER CUDA_MODULE PACKAGE... The module need not exist.
# shellcheck disable=SC2154  # common.sh sets the variables of cudnn-frontend.
copy_licences() {
  local folder=$1 module=$2 names=("${@:3}" "${header_only_packages[@]}") package text
  for package in "${names[@]}"; do
    install -D --mode=644 "/usr/share/doc/$package/copyright" "$folder/$package.copyright"
  done
  dpkg-query --show --showformat='${Package} ${Version}, from the source package ${source:Package}\n' \
    "${names[@]}" | sort --unique >"$folder/PACKAGES"
  [[ ! -e $module ]] || echo "CUDA runtime, within libsinga_cuda.so, under NVIDIA's CUDA Toolkit" \
    "End User License Agreement, whose Attachment A allows that" >>"$folder/PACKAGES"
  # Its headers are compiled into the module, which then needs NVRTC.
  if [[ -e $module && $(patchelf --print-needed "$module") == *libnvrtc* ]]; then
    install -D --mode=644 --target-directory="$folder/cudnn-frontend" \
      "$cudnn_frontend"/*.dist-info/licenses/* || {
      echo "The module was built with a cudnn-frontend whose licence is not in $cudnn_frontend" >&2
      return 1
    }
    echo "cudnn-frontend $cudnn_frontend_version, within libsinga_cuda.so" >>"$folder/PACKAGES"
  fi
  # The copyright files point to these in place of quoting them.
  for text in /usr/share/common-licenses/*; do
    if grep --quiet --fixed-strings "$text" "$folder"/*.copyright; then
      install -D --mode=644 --target-directory="$folder/common-licenses" "$text"
    fi
  done
}
