#!/usr/bin/env bash
# Trains under mpirun across three hosts, which are network namespaces on a bridge, and disturbs the
# runs. Needs root, Open MPI and singa's MPI module, and adds nothing to the host's network.
# Usage: check_hosts.sh [SINGA]. Default: build/bin/singa.
set -euo pipefail
# shellcheck source=scripts/cluster_common.sh
source "$(dirname "$0")/cluster_common.sh"

hosts=(host1 host2 host3)
timeout=3 # For the runs that lose a link.

prepare() { install_packages iproute2 procps openmpi-bin; }

# The sandbox itself is the login node, which has the bridge and runs mpirun.
make_hosts() {
  local host address
  hostname login
  ip link add name switch type bridge
  ip address add 192.0.2.254/24 dev switch
  ip link set switch up
  printf '127.0.0.1 localhost\n192.0.2.254 login\n' >hosts
  for host in "${hosts[@]}"; do
    address=192.0.2.${host#host}
    echo "$address $host" >>hosts
    ip netns add "$host"
    ip link add name "$host" master switch up type veth peer name eth0 netns "$host"
    ip -netns "$host" address add "$address/24" dev eth0
    ip -netns "$host" link set lo up
    ip -netns "$host" link set eth0 up
  done
  mount --bind hosts /etc/hosts
  write_agent
}

# Usage: start RUN EXCHANGE [SINGA_OPTION...]. Sets $mpirun.
start() {
  local run=$1 options
  read -ra options <<<"${exchanges[$2]}"
  mpirun_on "${hosts[*]}" "$singa" train job.conf --device cluster --threads 1 --out "$run" \
    "${options[@]}" "${@:3}" &>>"$run.log" &
  mpirun=$!
}

has_ended() { ! kill -0 "$mpirun" 2>/dev/null; }
processes() { for host in "${hosts[@]}"; do ip netns pids "$host"; done; }
hosts_are_idle() { [[ -z $(processes) ]]; }
ranks_have_ended() { [[ -z $(ranks) ]]; }
rank_on() { ip netns pids "$1" | grep --line-regexp --file=<(ranks); }

# Waits for mpirun for at most so many seconds, and sets $status.
finish() {
  local run=$1
  check "$run" "ends within $2 s" within "$2" has_ended
  has_ended || kill -KILL "$mpirun"
  status=0
  wait "$mpirun" || status=$?
  check "$run" "leaves no process behind" within 10 hosts_are_idle
  processes | xargs --no-run-if-empty kill -KILL
}

check_completion() {
  local run=$1 workers=$2
  finish "$run" 180
  check "$run" "ends with status 0" test "$status" = 0
  check "$run" "has the model of --workers $workers" equals_threads "$run" "$workers"
}

check_resume() {
  local run=$1 exchange=$2 workers=$3
  check "$run" "is unfinished" is_midway "$run"
  start "$run" "$exchange" --resume
  check_completion "$run" "$workers"
  check "$run" "resumed from a checkpoint" has_resumed "$run"
}

bytes_sent_by() { awk -F '[: ]+' -v link="$1" '$2 == link { print $3 }' /proc/net/dev; }

check_undisturbed() {
  local run=$1 workers=$2 host sent least
  local -A before
  for host in "${hosts[@]}"; do before[$host]=$(bytes_sent_by "$host"); done
  start "$run" "$1"
  check_completion "$run" "$workers"
  # Every host sends more than half a model in each step, however the job is laid out.
  least=$((steps * $(stat --format=%s "threads-$workers/model.safetensors") / 2))
  for host in "${hosts[@]}"; do
    sent=$(($(bytes_sent_by "$host") - ${before[$host]}))
    check "$run" "$host sent $((sent / 1000000)) MB over its link" test "$sent" -gt "$least"
  done
}

check_stop() {
  local run=$1-stopped
  start "$run" "$1"
  check "$run" "gets under way" within 60 is_midway "$run"
  kill -USR1 "$mpirun"
  finish "$run" 30
  check "$run" "ends with status 75 on SIGUSR1" test "$status" = 75
  check_resume "$run" "$@"
}

check_kill() {
  local run=$1-killed
  start "$run" "$1"
  check "$run" "gets under way" within 60 is_midway "$run"
  kill -KILL "$(rank_on host3)"
  finish "$run" 30
  check "$run" "ends with an error" test "$status" != 0
  check_resume "$run" "$@"
}

check_lost_link() {
  local run=$1-cut limit=$timeout slack=2
  # Through MPI, a silent process gets as long as a slow one.
  [[ $1 != mpi ]] || limit=$((10 * timeout))
  start "$run" "$1" --set cluster.timeout_seconds=$timeout
  check "$run" "gets under way" within 60 is_midway "$run"
  ip link set host3 down
  check "$run" "names the silent process after $limit s" \
    within $((limit + slack)) has_said "$run" 'error: (process 2|worker 0\.2) .* for [0-9]+ s'
  check "$run" "ends every rank, on the lost host too" within 5 ranks_have_ended
  # mpirun itself waits for its daemon on that host for as long as TCP keeps trying.
  ip link set host3 up
  finish "$run" 60
  check "$run" "ends with status 1" test "$status" = 1
}

enter_sandbox
make_hosts
for layout in 'servers 3' 'all-reduce 3' 'mpi 3' 'separate-server 2'; do
  read -r exchange workers <<<"$layout"
  check_undisturbed "$exchange" "$workers"
  check_stop "$exchange" "$workers"
  check_kill "$exchange" "$workers"
  check_lost_link "$exchange"
done
((failures == 0)) || exit 1
