# shellcheck shell=bash
# Checks that go on after a failure. A script that sources this ends with ((failures == 0)).

failures=0
# What expect puts before its command.
runner=()

# Runs a command. It must end with the status, and print a match of the pattern.
expect() {
  local what=$1 wanted=$2 pattern=$3 status=0 output
  shift 3
  output=$("${runner[@]}" "$@" 2>&1 </dev/null) || status=$?
  if ((status == wanted)) && grep --quiet --extended-regexp -- "$pattern" <<<"$output"; then
    echo "passed: $what"
  else
    echo "FAILED: $what. Expected status $wanted and /$pattern/, but got status $status and:"
    echo "    ${output//$'\n'/$'\n'    }"
    failures=$((failures + 1))
  fi
}

# shellcheck disable=SC2034  # The scripts that source this use it.
{
  # The quick start's job for five steps, and what `singa train` then prints.
  short_run=(--device cpu --set train_steps=5 --out short_run --json)
  short_run_ends='"finished": ?true, ?"step": ?5\b'
}
