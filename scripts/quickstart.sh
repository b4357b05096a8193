#!/usr/bin/env bash
# Builds singa and trains a small convolutional net on Fashion-MNIST. Running it again continues the
# run in runs/fashion_mnist. Any arguments go to `singa train` instead of --resume.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}" dataset-fashion-mnist
build_target singa_cli
exec build/bin/singa train examples/fashion_mnist/job.conf "${@:---resume}"
