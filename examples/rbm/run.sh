#!/usr/bin/env bash
# Trains the stack and then the auto-encoder, into runs/. Any arguments go to each `singa train`.
# SINGA names the command. pca.py gives the figure to compare with.
set -euo pipefail

for job in rbm1 rbm2 rbm3 autoencoder; do
  "${SINGA:-singa}" train "$(dirname "$0")/$job.conf" "$@"
done
