#!/usr/bin/env bash
# Builds singa and times the jobs in bench/jobs beside PyTorch. Arguments go to compare.py, or
# after a first argument of --scaling, --pipeline, --growth, --predict, --imported, --tasks,
# --generate, --commands or --baseline, to that script.
# With --real-sizes, the peer also needs transformers and peft.
# With --bin, which names the folder of another singa, nothing is built.
# PEER_PYTHON names a Python that has PyTorch, or for --predict, ONNX Runtime. Without it,
# micromamba makes a CPU-only one, which does not serve for `--device cuda`.
# LLAMA_PREFIX names the folder in which --generate finds or installs llama.cpp.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/singa
program=compare extra_target=singa_cli
peer_name=peer peer_packages=(pytorch-cpu numpy)
transformers_packages=(pytorch-cpu transformers peft pillow)
case ${1:-} in
  --pipeline | --growth | --baseline) program=${1#--} PEER_PYTHON=${PEER_PYTHON:-python3} ;;
  --generate)
    program=generate PEER_PYTHON=${PEER_PYTHON:-python3}
    llama=${LLAMA_PREFIX:-$cache/llama}
    bench/install_llama.sh "$llama"
    set -- "$1" --llama "$llama" "${@:2}"
    ;;
  --predict)
    program=predict extra_target=time_prediction
    peer_name=onnxruntime peer_packages=(onnxruntime numpy)
    ;;
  --imported)
    program=imported extra_target=time_prediction
    peer_name=onnx peer_packages=(onnxruntime pytorch-cpu transformers onnxscript)
    ;;
  --commands)
    program=commands extra_target=time_prediction peer_name=commands
    peer_packages=(onnxruntime onnx pytorch-cpu timm transformers pandas python-calamine xlsxwriter
      scikit-learn matplotlib-base pillow gguf)
    ;;
  --tasks) program=tasks peer_name=transformers peer_packages=("${transformers_packages[@]}") ;;
  --scaling)
    program=scaling extra_target=singa_mpi
    build_packages+=(libopenmpi-dev openmpi-bin)
    ;;
  *)
    if [[ " $* " == *" --real-sizes "* ]]; then
      peer_name=transformers peer_packages=("${transformers_packages[@]}")
    fi
    ;;
esac
[[ $program == compare ]] || shift
if [[ " $*" == *" --device"[\ =]cuda* ]]; then
  extra_target=singa_cuda
  if [[ -z ${PEER_PYTHON:-} ]]; then
    echo "Set PEER_PYTHON to a Python whose PyTorch was built for CUDA." >&2
    exit 2
  fi
elif [[ -z ${PEER_PYTHON:-} ]]; then
  peer=$cache/$peer_name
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

[[ $program != @(tasks|generate) ]] || install_packages time
if [[ " $*" != *" --bin"[\ =]* ]]; then
  install_packages "${build_packages[@]}"
  build_target singa_cli
  build_target "$extra_target"
fi
exec "$PEER_PYTHON" "bench/$program.py" "$@"
