#!/usr/bin/env bash
# Builds singa and times the jobs in bench/jobs beside PyTorch. Arguments go to compare.py, or
# after a first argument of --scaling, --pipeline, --growth, --predict, --imported, --chat or
# --baseline, to that script.
# With --real-sizes, the peer also needs transformers and peft.
# With --bin, which names the folder of another singa, nothing is built.
# PEER_PYTHON names a Python that has PyTorch, or for --predict, ONNX Runtime. Without it,
# micromamba makes a CPU-only one, which does not serve for `--device cuda`.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

program=compare.py extra_target=singa_cli
peer_name=peer peer_packages=(pytorch-cpu numpy)
if [[ ${1:-} == --pipeline || ${1:-} == --growth || ${1:-} == --baseline ]]; then
  program=${1#--}.py PEER_PYTHON=${PEER_PYTHON:-python3}
  shift
elif [[ ${1:-} == --predict ]]; then
  shift
  program=predict.py extra_target=time_prediction
  peer_name=onnxruntime peer_packages=(onnxruntime numpy)
elif [[ ${1:-} == --imported ]]; then
  shift
  program=imported.py extra_target=time_prediction
  peer_name=onnx peer_packages=(onnxruntime pytorch-cpu transformers onnxscript)
elif [[ ${1:-} == --chat ]]; then
  shift
  program=chat.py peer_name=transformers peer_packages=(pytorch-cpu transformers peft)
elif [[ " $* " == *" --real-sizes "* ]]; then
  peer_name=transformers peer_packages=(pytorch-cpu transformers peft)
elif [[ ${1:-} == --scaling ]]; then
  shift
  program=scaling.py extra_target=singa_mpi
  build_packages+=(libopenmpi-dev openmpi-bin)
fi
if [[ " $*" == *" --device"[\ =]cuda* ]]; then
  extra_target=singa_cuda
  if [[ -z ${PEER_PYTHON:-} ]]; then
    echo "Set PEER_PYTHON to a Python whose PyTorch was built for CUDA." >&2
    exit 2
  fi
elif [[ -z ${PEER_PYTHON:-} ]]; then
  peer=${XDG_CACHE_HOME:-$HOME/.cache}/singa/$peer_name
  PEER_PYTHON=$peer/bin/python
  if [[ ! -x $PEER_PYTHON ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "Set PEER_PYTHON to a Python that has ${peer_packages[0]}, or install micromamba." >&2
      exit 2
    fi
    echo "Installing ${peer_packages[0]} from conda-forge into $peer" >&2
    micromamba create --yes --quiet --prefix "$peer" -c conda-forge python=3.13 \
      "${peer_packages[@]}" >&2
  fi
fi

if [[ " $*" != *" --bin"[\ =]* ]]; then
  install_packages "${build_packages[@]}"
  build_target singa_cli
  build_target "$extra_target"
fi
exec "$PEER_PYTHON" "bench/$program" "$@"
