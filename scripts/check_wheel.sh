#!/usr/bin/env bash
# Installs the Python package in a fresh environment outside the checkout, and runs its tests and
# the tutorials that need no model from the hub. Usage: check_wheel.sh PACKAGE [PACKAGE...]
# The first is a wheel or a git URL. Any others are installed too: with torch, the tests use that.
set -euo pipefail
if (($# == 0)); then
  echo "Usage: check_wheel.sh PACKAGE [PACKAGE...]" >&2
  exit 2
fi
[[ ! -e $1 ]] || set -- "$(realpath -- "$1")" "${@:2}"
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages python3-venv dataset-fashion-mnist jq imagemagick
source_dir=$PWD
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
cd "$work"

/usr/bin/python3 -m venv environment
environment/bin/pip install --quiet "$@" pytest pandas polars pillow ipykernel
environment/bin/python -m pytest --quiet -p no:cacheprovider "$source_dir/python/tests"
environment/bin/python "$source_dir/scripts/check_tutorials.py" --no-hub \
  --singa "$work/environment/bin/singa"
