#!/bin/bash
# Trains a job under Slurm, and goes back into the queue on pre-emption or near the time limit.
# Usage: sbatch [--nodes N ...] train.sbatch JOB [OPTION...]
# The options go to singa. All nodes must see the run folder. SINGA names the program.
#
#SBATCH --job-name=singa
#SBATCH --ntasks=2
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Warns the tasks two minutes before the limit. With B:USR1, only this shell would be warned.
#SBATCH --signal=USR1@120

# The warning, and pre-emption with a GraceTime, signal only the tasks. scancel, and pre-emption
# without one, also send SIGTERM to this shell, which must stay until the checkpoint is saved.
trap : TERM

# --resume starts the run if there is none, so every life of the job runs the same command.
# srun does not inherit sbatch's --cpus-per-task in every version of Slurm.
srun --kill-on-bad-exit=1 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
  "${SINGA:-singa}" train "$@" --resume --device cluster
status=$?

# 75 means stopped, with a checkpoint. Bad input (2) and a diverged run (1) would only fail again.
# A job that is no longer RUNNING was cancelled, or Slurm is requeuing it already.
if ((status == 75)) && [[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) == RUNNING ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
