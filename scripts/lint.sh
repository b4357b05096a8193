#!/usr/bin/env bash
# Checks formatting, lint, types and layering. It needs the build that scripts/test.sh leaves.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages git shellcheck clang-format-22 clang-tidy-22 libomp-22-dev

venv=$(python_environment venv ruff==0.17.8 mypy==2.5.0 protobuf==7.37.1 numpy==2.4.6)

# Runs a command on the files that match any of the space-separated patterns.
on_files() {
  local patterns
  read -ra patterns <<<"$1"
  shift
  echo "$*"
  git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" | xargs -0 "$@"
}

on_files '*.h *.c *.cc *.cuh *.cu *.proto' clang-format-22 --dry-run --Werror
on_files '*.sh *.bash *.sbatch .ci/run' shellcheck --external-sources
on_files '*.py' "$venv/bin/ruff" format --check --quiet
on_files '*.py' "$venv/bin/ruff" check --quiet
on_files '*.py :!python/tests' "$venv/bin/mypy"
"$venv/bin/python" scripts/check_layering.py
"$venv/bin/python" scripts/check_snippets.py
"$venv/bin/python" scripts/job_reference.py --check
build_target consumers
"$venv/bin/python" scripts/tidy.py build
