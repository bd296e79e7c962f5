#!/bin/bash
# Runs gpu-mifs on one GPU. See docs/containers.md.
#   sbatch docker/one-gpu.sbatch select data.parquet --target label -k 50 --backend cuda -o picks.csv
#
#SBATCH --job-name=gpu-mifs
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --time=01:00:00
set -euo pipefail

read -ra prefix <<<"${GPU_MIFS_PREFIX:-}"

# Slurm knows the job's share of the node even where it does not enforce it. A fifth of the memory is
# left for the interpreter and the libraries.
cpus=${SLURM_CPUS_PER_TASK:-1}
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cpus))}
defaults=(--verbose --threads "$cpus")
if ((megabytes > 0)); then
    defaults+=(--memory-limit "$((megabytes * 4 / 5))MiB")
fi

"${prefix[@]}" gpu-mifs info
# The caller's options come last, so they win.
exec "${prefix[@]}" gpu-mifs "${1:?give score or select, and its arguments}" "${defaults[@]}" "${@:2}"
