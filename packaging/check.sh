#!/usr/bin/env bash
# Tests and times the singa beside this script on this machine's GPU.
set -uo pipefail

usage() {
  cat <<'TEXT'
Usage: check.sh [--self-test] [--sanitize] [--bench] [OPTION...] [-- ARGUMENT...]

Lists the devices, then runs the parts that are named, or else the self-test and the benchmark.
A part that fails does not stop the others, and each result is saved as soon as it is known.

  --self-test    Runs `singa devices --self-test`
  --sanitize     Runs the quick self-test under compute-sanitizer
  --bench        Times training steps beside PyTorch, or without PyTorch, singa's alone
  --device NAME  cuda:N or cpu. Default: cuda:0
  --python PATH  A Python with PyTorch, and for the hub's models transformers and peft. Default:
                 PEER_PYTHON, else python3, else python
  --out DIR      Where the output is also saved. Default: ./singa-check-<time>
  --limit S      The seconds for everything. A part may take its even share of those that are
                 left, and the benchmark names what it had no time for. Default: 470 on a GPU,
                 and 3600 with --sanitize, on the CPU or with an ARGUMENT
  ARGUMENT...    For bench/compare.py, as in: -- resnet50 --precisions kTF32 kBF16 --rounds 3
                 Without any, a GPU gets one round in kBF16, with the large models first

Exit status: 0 all passed; 1 something failed; 2 no usable GPU, or a bad command line.
TEXT
}

refuse() {
  echo "check.sh: $1" >&2
  exit 2
}

root=$(dirname "$(readlink -f "$0")")
singa=$root/bin/singa
parts=()
device=cuda:0
python=${PEER_PYTHON:-}
limit=
out=singa-check-$(date +%Y%m%d-%H%M%S)
while (($# > 0)); do
  case $1 in
    --self-test | --sanitize | --bench) parts+=("${1#--}") ;;
    --device | --python | --out | --limit)
      [[ -n ${2:-} ]] || refuse "$1 needs a value"
      printf -v "${1#--}" %s "$2"
      shift
      ;;
    -h | --help) usage && exit ;;
    --) shift && break ;;
    *) refuse "\"$1\" is not an option; see --help" ;;
  esac
  shift
done
compare_arguments=("$@")
((${#parts[@]} > 0)) || parts=(self-test bench)
[[ $device =~ ^(cpu|cuda(:[0-9]+)?)$ ]] || refuse "--device \"$device\" is not cpu, cuda or cuda:N"
[[ $device != cuda ]] || device=cuda:0
if [[ $device != cpu ]] && ((${#compare_arguments[@]} == 0)); then
  quick_arguments=(--precisions kBF16 --rounds 1 --pairs 0 --seconds 1 --timeout 180)
  [[ ${parts[*]} == *sanitize* ]] || : "${limit:=470}"
else
  quick_arguments=()
fi
[[ ${limit:=3600} =~ ^[1-9][0-9]*$ ]] || refuse "--limit \"$limit\" is not a whole number of seconds"

# Prints the folders from which a Python would import a package, without importing it.
site_folders() {
  "$1" -c '
import importlib.util, os, sys
spec = importlib.util.find_spec(sys.argv[1])
if spec is None:
    sys.exit(1)
print(":".join(os.path.dirname(folder) for folder in spec.submodule_search_locations))
' "$2" 2>/dev/null
}

# Prints the first of the usual Pythons that has a package.
python_with() {
  local candidate
  for candidate in python3 python; do
    site_folders "$candidate" "$1" >/dev/null && echo "$candidate" && return
  done
}

if [[ -z $python ]]; then
  python=$(python_with torch)
elif ! site_folders "$python" torch >/dev/null; then
  refuse "\"$python\" is not a Python that has PyTorch"
fi
# pip puts cuDNN and cuBLAS in the package nvidia, and singa looks for that on PYTHONPATH.
if site=$(site_folders "${python:-$(python_with nvidia)}" nvidia); then
  export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH}
fi

# The part that is running must end when SECONDS reaches this.
deadline=$limit
seconds_left() { echo $((deadline > SECONDS ? deadline - SECONDS : 1)); }

# Runs a command until the deadline at most. Its status is then 124.
in_time() { timeout --foreground --kill-after=5 "$(seconds_left)" "$@"; }

sanitize() {
  local sanitizer
  if ! sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer); then
    echo "compute-sanitizer, of the CUDA toolkit, is neither on PATH nor in CUDA_HOME/bin."
    return 1
  fi
  # NVIDIA's libraries probe for kernels that the card lacks, and those calls fail by design.
  in_time "$sanitizer" --target-processes all --error-exitcode 1 --report-api-errors no \
    "$singa" devices --self-test --quick --device "$device"
}

bench_alone() {
  local workloads=(resnet50 gpt2 smollm2_lora@32 minilm@512 vit_small@256 resnet20 gpt cnn lstm mlp)
  local precision=kBF16 workload batch status=0
  [[ $device != cpu ]] || workloads=(mlp cnn cifar_lrn resnet20 lstm gpt) precision=kFloat32
  echo "No Python with PyTorch was found, so these are singa's times alone."
  ((${#compare_arguments[@]} == 0)) || echo "That leaves unused: ${compare_arguments[*]}"
  for workload in "${workloads[@]}"; do
    printf '\n%s\n' "$workload in $precision"
    if ((SECONDS >= deadline)); then
      echo "There was no time for it."
      continue
    fi
    batch=()
    [[ $workload != *@* ]] || batch=(--set "layer.data.store_conf.batchsize=${workload#*@}")
    in_time "$singa" bench "$root/bench/jobs/${workload%@*}.conf" --device "$device" \
      --set "precision=$precision" "${batch[@]}" || status=1
  done
  return "$status"
}

bench() {
  if [[ -n $python ]]; then
    "$python" -B "$root/bench/compare.py" "${compare_arguments[@]}" "${quick_arguments[@]}" \
      --limit "$(seconds_left)" --device "$device"
  else
    bench_alone
  fi | tee --append "$out/bench.md"
}

run_part() {
  case $1 in
    devices)
      in_time "$singa" devices &&
        in_time "$singa" check "$root/bench/jobs/mlp.conf" --device "$device" >/dev/null
      ;;
    self-test) in_time "$singa" devices --self-test --device "$device" ;;
    sanitize) sanitize ;;
    bench) bench ;;
  esac
}

main() {
  local part start status worst=0 summary=() waiting=$((${#parts[@]} + 1))
  for part in devices "${parts[@]}"; do
    if ((worst == 2)); then
      summary+=("$part: skipped, for want of a GPU")
      continue
    fi
    printf '\n== %s\n' "$part"
    start=$SECONDS
    deadline=$((start + (limit - start) / waiting--))
    run_part "$part"
    status=$?
    if ((status == 0)); then
      summary+=("$part: passed in $((SECONDS - start)) s")
    elif ((status == 2)) && [[ $part == devices && $device != cpu ]]; then
      summary+=("$part: there is no usable GPU $device; singa gives the reason above")
      worst=2
    elif ((status == 124)); then
      summary+=("$part: STOPPED after $((SECONDS - start)) s, its share of --limit $limit")
      worst=1
    else
      summary+=("$part: FAILED with status $status after $((SECONDS - start)) s")
      worst=1
    fi
  done
  printf '\n== summary\n'
  printf '%s\n' "${summary[@]}" "The output is saved in $out"
  return "$worst"
}

{ mkdir -p -- "$out" && : >>"$out/check.log"; } || refuse "cannot write to $out; choose an --out"
main 2>&1 | tee --append "$out/check.log"
