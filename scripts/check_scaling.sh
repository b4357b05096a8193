#!/usr/bin/env bash
# Times steps under mpirun across hosts with slow links, which are network namespaces, and sets them
# against what `singa check` predicts. Needs root, Open MPI and singa's MPI module, and adds nothing
# to the host's network. Usage: check_scaling.sh [SINGA]. Default: build/bin/singa.
set -euo pipefail
# shellcheck source=scripts/cluster_common.sh
source "$(dirname "$0")/cluster_common.sh"

hosts=(host1 host2 host3 host4)
gbps=0.2
delay_us=2000
rows=256 # For each worker.

prepare() { install_packages iproute2 jq openmpi-bin python3; }

# The sandbox itself is the login node, which runs mpirun and has the last link.
make_hosts() {
  local host number=0
  python3 "${script%/*}/slow_network.py" $((${#hosts[@]} + 1)) $gbps $delay_us &
  within 10 grep --quiet "link${#hosts[@]}" /proc/net/dev
  hostname login
  echo '127.0.0.1 localhost' >hosts
  for host in "${hosts[@]}" login; do
    local ip=(ip)
    if [[ $host != login ]]; then
      ip+=(-netns "$host")
      ip netns add "$host"
      ip link set "link$number" netns "$host"
    fi
    "${ip[@]}" link set lo up
    "${ip[@]}" link set "link$number" mtu 16000 txqueuelen 10000 up
    "${ip[@]}" address add "192.0.2.$((number + 1))/24" dev "link$number"
    number=$((number + 1))
    echo "192.0.2.$number $host" >>hosts
  done
  mount --bind hosts /etc/hosts
  write_agent
}

compare() {
  local workers=$1 level=$2 predicted measured
  local run=$level-$workers
  local job=(job.conf --threads 1 --json --set "cluster.shard=$level"
    --set "layer.data.store_conf.batchsize=$((rows * workers))")
  predicted=$("$singa" check "${job[@]}" --device cpu --workers "$workers" \
    --set "cluster.hardware.gflops=$gflops" | jq '.. | .predicted_scaling? // empty | last.ms_per_step')
  measured=$(mpirun_on "${hosts[*]:0:workers}" "$singa" bench "${job[@]}" --device cluster \
    2>"$run.log" | jq .ms_per_step)
  check "$run" "$(printf 'the predicted %.0f ms are within 20%% of the measured %.0f' "$predicted" "$measured")" \
    awk "BEGIN { exit !($predicted > 0.8 * $measured && $predicted < 1.2 * $measured) }"
}

enter_sandbox
make_hosts
cat >job.conf <<TEXT
train_steps: 10
updater { type: kAdam }
cluster { encrypt: false hardware { bandwidth_gbps: $gbps latency_us: $delay_us } }
neuralnet {
  layer { name: "data" type: kRandomInput store_conf { batchsize: $rows shape: 512 } }
  layer { repeat: 8 layer { type: kInnerProduct innerproduct_conf { num_output: 512 } } layer { type: kReLU } }
  layer { type: kSoftmaxLoss }
}
TEXT
gflops=$("$singa" bench job.conf --device cpu --threads 1 --json | jq '.flops_per_step / .ms_per_step / 1e6')
for workers in 2 4; do
  for level in kNone kState kAll; do compare "$workers" "$level"; done
done
((failures == 0)) || exit 1
