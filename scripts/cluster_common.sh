# shellcheck shell=bash
# What the checks of clusters share: a sandbox, a small job, and ways to judge its runs.
# Sourcing it reads the command line, and changes to the repository's root.

script=$(realpath -- "$0")
fail() {
  echo "${script##*/}: $1" >&2
  exit 2
}

[[ $# -le 1 && ${1:-} != -* ]] || fail "usage: ${script##*/} [SINGA]. Default: build/bin/singa"
singa=$(realpath --canonicalize-missing -- "${1:-${script%/*}/../build/bin/singa}")
[[ -f $singa && -x $singa ]] || fail "$singa is not a program. Build the target singa_cli"
((EUID == 0)) || fail "making namespaces needs root"
# shellcheck source=scripts/common.sh
source "${script%/*}/common.sh"

# Calls `prepare`, and then runs the script again in namespaces of its own, where this function
# returns, in the folder $work. Every process, mount and interface that is made there ends with them.
enter_sandbox() {
  if [[ -z ${SINGA_SANDBOX:-} ]] || (($$ != 1)); then
    work=$(mktemp --directory /tmp/singa-check-XXXXXX)
    local sandbox=''
    # unshare ignores the gentler signals.
    trap '[[ -z $sandbox ]] || { kill -KILL "$sandbox"; wait; }; rm -rf --one-file-system "$work"' EXIT
    prepare
    SINGA_SANDBOX=$work unshare --mount --net --uts --ipc --pid --fork --kill-child --mount-proc \
      "$script" "$singa" &
    sandbox=$!
    local status=0
    wait "$sandbox" || status=$?
    sandbox=''
    exit "$status"
  fi
  work=$SINGA_SANDBOX
  cd "$work" || exit
  export TMPDIR=$work
  mount -t tmpfs -o mode=755 tmpfs /run
  mount -t tmpfs tmpfs /dev/shm
  ip link set lo up
  write_job
}

# It has batch norm and dropout, as they depend on how a batch is shared out.
steps=1500
write_job() {
  cat >job.conf <<TEXT
name: "check"
train_steps: $steps
checkpoint_freq: 50
checkpoint_keep: 2
updater { type: kSGD momentum: 0.9 learning_rate { base_lr: 0.001 } }
neuralnet {
  layer {
    name: "data" type: kRandomInput
    store_conf { batchsize: 48 shape: [1, 28, 28] mean_value: 127.5 std_value: 73.9 }
  }
  layer { type: kConvolution convolution_conf { num_filters: 8 kernel: 3 bias_term: false } }
  layer { type: kBatchNorm }
  layer { type: kReLU }
  layer { type: kPooling pooling_conf { pool: MAX kernel: 2 stride: 2 } }
  layer { type: kDropout dropout_conf { dropout_ratio: 0.25 } }
  layer { type: kInnerProduct innerproduct_conf { num_output: 10 } }
  layer { type: kSoftmaxLoss }
}
TEXT
}

# The options for each kind of exchange.
# shellcheck disable=SC2034  # The scripts that source this use it.
declare -A exchanges=(
  [all-reduce]='--set cluster.exchange=kAllReduce'
  # Shards are summed in the order of the workers, over MPI too.
  [mpi]='--set cluster.encrypt=false --set cluster.shard=kAll --set cluster.sync_batch_norm=false'
  [servers]='--set cluster.nservers_per_group=2'
  [separate-server]='--set cluster.server_worker_separate=true'
)

# Stands in for ssh. A host has its own name and shared memory, and a session of its own, so that
# mpirun can reach its processes only through the network.
write_agent() {
  install /dev/stdin agent <<'TEXT'
#!/bin/sh
host=$1
shift
exec setsid --fork --wait ip netns exec "$host" unshare --uts --ipc \
  sh -c "hostname $host && mount -t tmpfs tmpfs /dev/shm && $*"
TEXT
}

# Usage: mpirun_on 'HOST...' COMMAND... It replaces the shell, so call it in a subshell.
mpirun_on() {
  CUDA_VISIBLE_DEVICES='' exec mpirun --allow-run-as-root --host "${1// /,}" --bind-to none \
    --mca plm_rsh_agent "$work/agent" --mca plm_rsh_no_tree_spawn 1 \
    --mca pml ob1 --mca btl tcp,self --mca mpi_yield_when_idle 1 "${@:2}" </dev/null
}

# Polls a command until it succeeds, for at most so many seconds.
within() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}

# Prints the ids of singa's processes. The sandbox sees only its own.
ranks() { pgrep --list-full . | awk -v start="$singa train " 'index($0, start) == length($1) + 2 { print $1 }'; }

# A run in the folder RUN writes its output to RUN.log.
has_checkpoint() { [[ -n $(find "$1/checkpoint" -maxdepth 1 -regex '.*/step[1-9][0-9]*' 2>/dev/null) ]]; }
is_midway() { has_checkpoint "$1" && [[ ! -e $1/model.safetensors ]]; }
has_said() { grep --quiet --extended-regexp -- "$2" "$1.log"; }
has_resumed() { has_said "$1" 'resuming at step [1-9]'; }

# Whether a run's model has the bytes that so many threads of one process give, undisturbed.
equals_threads() {
  local run=$1 workers=$2 reference=threads-$2 options=()
  [[ $run != mpi* ]] || { reference=mpi-$reference && read -ra options <<<"${exchanges[mpi]}"; }
  [[ -d $reference ]] || "$singa" train job.conf --device cpu --workers "$workers" --threads 1 \
    "${options[@]}" --out "$reference" &>"$reference.log" || fail "the run on threads failed: $(<"$reference.log")"
  cmp "$reference/model.safetensors" "$run/model.safetensors"
}

# Reports whether a command succeeds, and if not, how the run's output ends.
failures=0
check() {
  local run=$1 what=$2
  shift 2
  if "$@"; then
    echo "passed: $run: $what"
  else
    echo "FAILED: $run: $what. This does not hold: $*"
    tail --lines=15 "$run.log" | sed 's/^/    /' || true
    failures=$((failures + 1))
  fi
}
