#!/usr/bin/env bash
# Builds the last commit through FetchContent, outside the checkout, and runs the quick start's job
# with the result. It compiles the library. Any arguments go to CMake's configure step.
set -euo pipefail
# shellcheck source=scripts/expect.sh
source "$(dirname "$0")/expect.sh"
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}" git dataset-fashion-mnist
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
git init --quiet --bare --initial-branch=main "$work/singa.git"
git push --quiet "$work/singa.git" HEAD:refs/heads/main
cp --recursive test/hosts "$work"
cd "$work"

cmake -S hosts/fetch -B build -G Ninja --log-level=WARNING \
  -DSINGA_URL="file://$work/singa.git" -DSINGA_TAG=main "$@"
cmake --build build --parallel "$(nproc)" --target all singa_cli

expect "singa::singa works" 0 '^layer Twice$' build/plain_shared
expect "singa::static works" 0 '^layer Twice$' build/plain_static
expect "singa::proto works" 0 '^trained$' build/extension
expect "the quick start's job runs" 0 "$short_run_ends" build/_deps/singa-build/bin/singa \
  train build/_deps/singa-src/examples/fashion_mnist/job.conf "${short_run[@]}"
cmake --install build --prefix installed
expect "the parent installs nothing of singa's" 0 '^$' test ! -e installed

((failures == 0))
