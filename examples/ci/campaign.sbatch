#!/usr/bin/env bash
# One campaign as a Slurm job array, a shard to a task. The arguments go to `lockstep check`:
#
#   job=$(sbatch --parsable campaign.sbatch --seed 7 --time 50m)
#   sbatch --dependency=afterany:$job --wrap "lockstep merge campaign-$job/* --out merged-$job"
#
# lockstep must be on the PATH. Any --array=0-N will do.
#SBATCH --job-name=lockstep
#SBATCH --array=0-3
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=2G
#SBATCH --time=1:00:00
# A shard that is about to run out of time is told so, and writes down what it has found.
#SBATCH --signal=B:TERM@60
set -euo pipefail

exec lockstep check "$@" \
  --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
  --jobs "$SLURM_CPUS_PER_TASK" \
  --out "campaign-$SLURM_ARRAY_JOB_ID/shard-$SLURM_ARRAY_TASK_ID"
