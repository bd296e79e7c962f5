#!/bin/bash
# Runs gpu-mifs on a Dask cluster that lasts for this job, with one worker for each GPU.
# Submit it from a folder that all nodes share. See docs/containers.md.
#   GPU_MIFS_INTERFACE=ib0 sbatch docker/cluster.sbatch score shards/ --target label -o scores.csv
#
#SBATCH --job-name=gpu-mifs
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=8G
#SBATCH --time=04:00:00
set -euo pipefail

: "${1:?give score or select, and its arguments}"
interface=${GPU_MIFS_INTERFACE:?name the network interface between the nodes, such as ib0}
start_seconds=${GPU_MIFS_START_SECONDS:-300}
read -ra prefix <<<"${GPU_MIFS_PREFIX:-}"

# Dask's own guess would give every worker the whole node. A tenth is left for the scheduler and the command.
cpus=${SLURM_CPUS_PER_TASK:-1}
megabytes=$((${SLURM_MEM_PER_CPU:-0} * cpus + ${SLURM_MEM_PER_NODE:-0} / SLURM_NTASKS_PER_NODE))
if ((megabytes > 0)); then memory=$((megabytes * 9 / 10))MiB; else memory=auto; fi

fail() {
    echo "gpu-mifs: $1" >&2
    exit 1
}

running() {
    kill -0 "$1" 2>/dev/null
}

# Runs a command, which would wait for ever if the cluster were gone.
supervised() {
    "${prefix[@]}" "$@" &
    client=$!
    while running "$client"; do
        running "$scheduler" || fail "the scheduler has stopped; see above for the reason"
        running "$workers" || fail "all workers have stopped; see above for the reason"
        sleep 1
    done
    wait "$client"
}

# The key goes first, because a cancelled job is soon killed. A scheduler that stops dismisses its
# workers, and Slurm ends whatever is left when this script exits.
shut_down() {
    set +e
    rm -rf "$private"
    kill "$client" "$scheduler" 2>/dev/null
    for _ in {1..15}; do
        running "$scheduler" || running "$workers" || break
        sleep 1
    done
}

# Workers log tracebacks when they are dismissed, which would make a good job look failed.
log_until_shutdown() {
    while IFS= read -r line; do
        if [[ -d $private ]]; then printf '%s\n' "$line" >&2; fi
    done
}

client='' scheduler='' workers=''
private=$(mktemp -d "$PWD/.gpu-mifs-$SLURM_JOB_ID-XXXXXX")
trap shut_down EXIT
trap 'fail "stopped by a signal"' TERM INT

# Whoever reaches a plain Dask port can run code as you. Here every connection must prove that it holds
# a key that only this job's owner can read.
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 -subj /CN=gpu-mifs \
    -keyout "$private/key.pem" -out "$private/cert.pem" 2>"$private/openssl.log" ||
    fail "openssl made no key: $(<"$private/openssl.log")"
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$private/cert.pem
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$private/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$private/key.pem"
done
# Dask's HTTP servers ask for no key and cannot be turned off, so they get loopback and no pages.
export DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='[]' DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'
export DASK_LOGGING__DISTRIBUTED=warning

scheduler_file=$private/scheduler.json
network=(--scheduler-file "$scheduler_file" --protocol tls --interface "$interface"
    --no-dashboard --dashboard-address 127.0.0.1:0 --preload gpu_mifs.execution.tls)

"${prefix[@]}" dask scheduler "${network[@]}" --port 0 &
scheduler=$!
# Slurm shows each task its own GPU. The job outlives a worker, because Dask redoes what that one held.
srun --cpus-per-task="$cpus" --kill-on-bad-exit=0 --wait=0 "${prefix[@]}" dask worker "${network[@]}" \
    --nthreads "$cpus" --memory-limit "$memory" --death-timeout "$start_seconds" \
    --preload-nanny gpu_mifs.execution.tls \
    2> >(log_until_shutdown) &
workers=$!

# The data is divided among the workers that have joined by then, so wait for all.
supervised timeout "$start_seconds" python -c '
import sys, distributed
with distributed.Client(scheduler_file=sys.argv[1]) as client:
    client.wait_for_workers(int(sys.argv[2]))
' "$scheduler_file" "$SLURM_NTASKS" || fail "not all $SLURM_NTASKS workers joined within $start_seconds s"

supervised gpu-mifs "$@" --verbose --scheduler "$scheduler_file"
