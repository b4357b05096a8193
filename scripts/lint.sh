#!/usr/bin/env bash
# Checks formatting, lint, types and layering. It needs the build that scripts/test.sh leaves.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages git shellcheck python3-venv clang-format-22 clang-tidy-22 libomp-22-dev

python_tools=(ruff==0.17.8 mypy==2.5.0 protobuf==7.37.1)
venv=${XDG_CACHE_HOME:-$HOME/.cache}/singa/venv
if [[ $(cat "$venv/installed" 2>/dev/null) != "${python_tools[*]}" ]]; then
  echo "Installing with pip into $venv: ${python_tools[*]}" >&2
  /usr/bin/python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet "${python_tools[@]}"
  echo "${python_tools[*]}" >"$venv/installed"
fi

# Runs a command on the files that match any of the space-separated patterns.
on_files() {
  local patterns
  read -ra patterns <<<"$1"
  shift
  echo "$*"
  git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" | xargs -0 "$@"
}

on_files '*.h *.cc *.cuh *.cu *.proto' clang-format-22 --dry-run --Werror
on_files '*.sh *.bash *.sbatch .ci/run' shellcheck --external-sources
on_files '*.py' "$venv/bin/ruff" format --check --quiet
on_files '*.py' "$venv/bin/ruff" check --quiet
on_files '*.py' "$venv/bin/mypy"
"$venv/bin/python" scripts/check_layering.py
"$venv/bin/python" scripts/check_snippets.py
"$venv/bin/python" scripts/job_reference.py --check
build_target consumers
"$venv/bin/python" scripts/tidy.py build
