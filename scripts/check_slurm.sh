#!/usr/bin/env bash
# Tries srun and examples/slurm/train.sbatch on a real Slurm of one node, which lives in a temporary folder
# and in namespaces of its own. Needs root and Debian, and installs no Slurm on the host.
# Usage: check_slurm.sh [SINGA]. Default: build/bin/singa.
set -euo pipefail
# shellcheck source=scripts/cluster_common.sh
source "$(dirname "$0")/cluster_common.sh"
example=$PWD/examples/slurm/train.sbatch

prepare() {
  install_packages iproute2 procps
  mkdir -p "$work/packages/partial"
  apt-get install -qq --yes --no-install-recommends --download-only \
    -o Dir::Cache::archives="$work/packages" -o APT::Sandbox::User=root -o DPkg::Lock::Timeout=60 \
    slurmctld slurmd slurm-client munge >&2 || fail "cannot download Slurm. Run apt-get update"
}

# The packages go into overlays that only the sandbox sees, and so do their users and services.
install_slurm() {
  local folder
  mkdir overlays
  mount -t tmpfs tmpfs overlays
  for folder in etc usr var; do
    mkdir "overlays/$folder" "overlays/$folder.work"
    mount -t overlay overlay "/$folder" \
      -o "lowerdir=/$folder,upperdir=$work/overlays/$folder,workdir=$work/overlays/$folder.work"
  done
  install /dev/stdin /usr/sbin/policy-rc.d <<<$'#!/bin/sh\nexit 101'
  compgen -G 'packages/*.deb' >/dev/null || return 0
  DEBIAN_FRONTEND=noninteractive dpkg --install --no-triggers packages/*.deb &>dpkg.log ||
    fail "cannot install Slurm: $(<dpkg.log)"
}

node_is_idle() { [[ $(sinfo --noheader --Node --partition=urgent --format=%T 2>/dev/null) == idle ]]; }

start_slurm() {
  hostname node
  echo '127.0.0.1 localhost node' >/etc/hosts
  # Names resolve only on a machine that has an address besides loopback's.
  ip link add name lan type bridge
  ip address add 192.0.2.1/24 dev lan
  ip link set lan up

  mkdir state spool /run/munge
  mungekey --keyfile="$work/munge.key"
  munged --foreground --force --key-file="$work/munge.key" --seed-file="$work/munge.seed" &>munged.log &
  within 10 test -S /run/munge/munge.socket.2 || fail "munged does not start: $(<munged.log)"

  unset "${!SLURM_@}" "${!SBATCH_@}" "${!SQUEUE_@}" "${!SCANCEL_@}"
  export SLURM_CONF=$work/slurm.conf
  cat >"$SLURM_CONF" <<TEXT
ClusterName=check
SlurmctldHost=node
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
# A requeued job waits for this long, which is two minutes by default.
AuthInfo=cred_expire=5
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
NodeName=node CPUs=3
PreemptMode=REQUEUE
# Slurm requeues nothing in this partition, so there the example has to.
PartitionName=graceful Nodes=node Default=YES GraceTime=60 PreemptMode=CANCEL
PartitionName=abrupt Nodes=node
PartitionName=urgent Nodes=node PriorityTier=2 PreemptMode=OFF
TEXT
  slurmctld -D &>slurmctld.log &
  slurmd -D &>slurmd.log &
  within 30 node_is_idle || fail "Slurm does not start: $(cat slurmctld.log slurmd.log)"
}

# Usage: submit RUN EXCHANGE [SBATCH_OPTION...] [-- SINGA_OPTION...]. Sets $job.
submit() {
  local run=$1 ours=() exchange
  read -ra exchange <<<"${exchanges[$2]}"
  shift 2
  while (($# > 0)) && [[ $1 != -- ]]; do
    ours+=("$1")
    shift
  done
  job=$(sbatch --parsable --output="$run.log" "${ours[@]}" \
    "$example" job.conf --out "$run" --threads 1 "${exchange[@]}" "${@:2}")
}

field() { scontrol show job "$job" | grep --only-matching --perl-regexp "\b$1=\K\S+"; }
has_ended() { [[ $(field JobState) =~ ^(COMPLETED|FAILED|CANCELLED|TIMEOUT|PREEMPTED)$ ]]; }

# Waits for the job, and checks its state, its exit status and how often it was requeued.
check_end() {
  local run=$1 wanted=$2
  within 120 has_ended || scancel "$job"
  check "$run" "ends as $wanted" \
    test "$(field JobState) $(field ExitCode), requeued $(field Restarts)" = "$wanted"
}

check_recovery() {
  local run=$1 workers=$2
  check_end "$run" 'COMPLETED 0:0, requeued 1'
  check "$run" "saved a checkpoint when it was told to stop" has_said "$run" 'Stopped at step'
  check "$run" "resumed from a checkpoint" has_resumed "$run"
  check "$run" "has the model of --workers $workers" equals_threads "$run" "$workers"
}

# Holds the tasks still, so that the run cannot finish before Slurm gets round to signalling it.
pause_midway() {
  check "$1" "gets under way" within 60 is_midway "$1"
  mapfile -t tasks < <(ranks)
  kill -STOP "${tasks[@]}"
}

# Usage: check_preemption EXCHANGE PARTITION TASKS. Slurm sends SIGCONT before SIGTERM.
check_preemption() {
  local run=$1-$2
  submit "$run" "$1" --partition="$2" --ntasks="$3"
  pause_midway "$run"
  sbatch --quiet --partition=urgent --ntasks=3 --output=/dev/null --wrap=true
  check_recovery "$run" 2
}

check_time_limit() {
  # The example asks for its warning two minutes early, so it comes when Slurm next looks.
  submit time-limit all-reduce --time=2
  pause_midway time-limit
  check time-limit "is warned" within 60 is_warned
  scontrol update JobId="$job" TimeLimit=60
  kill -CONT "${tasks[@]}" 2>/dev/null || true
  check_recovery time-limit 2
}

is_warned() {
  has_said time-limit 'Stopped at step' || grep --quiet '^ShdPnd:.*[1-9a-f]' "/proc/${tasks[0]}/status"
}

check_no_requeue() {
  submit cancelled all-reduce
  pause_midway cancelled
  scancel "$job"
  check_end cancelled 'CANCELLED 75:0, requeued 0'

  submit bad-input all-reduce -- --set no_such_field=1
  check_end bad-input 'FAILED 2:0, requeued 0'
  check bad-input "names the field" has_said bad-input no_such_field

  submit diverged all-reduce -- --set updater.learning_rate.base_lr=1e38
  check_end diverged 'FAILED 1:0, requeued 0'
  check diverged "says so" has_said diverged 'finite'
}

check_steps() {
  local short=(train job.conf --device cluster --set train_steps=5 --set cluster.timeout_seconds=5)
  # script gives srun the terminal that --pty needs.
  timeout 60 script --quiet --command "srun --ntasks=2 --pty bash -c '$singa ${short[*]} --out shell; true'" \
    /dev/null &>shell.log </dev/null || true
  check shell "is a lone process in an interactive shell" grep --quiet 'rank 0 of 1' shell/logs/rank0.INFO
  timeout 60 srun --ntasks=2 --mpi=pmix "$singa" "${short[@]}" --out pmix &>pmix.log </dev/null || true
  check pmix "sums through MPI" grep --quiet "MPI's collectives" pmix/logs/rank1.INFO
  check pmix "finishes" test -e pmix/model.safetensors
}

enter_sandbox
export SINGA=$singa CUDA_VISIBLE_DEVICES=''
install_slurm
start_slurm
check_steps
check_preemption all-reduce graceful 2
check_preemption servers graceful 2
check_preemption separate-server graceful 3
check_preemption all-reduce abrupt 2
check_time_limit
check_no_requeue
((failures == 0)) || exit 1
