#!/usr/bin/env bash
# On a machine with a GPU: the GPU tests, compute-sanitizer and the GPU benchmarks, in under 8 minutes.
# Runs from a plain checkout, with no install and no network. $PYTHON chooses the interpreter.
set -uo pipefail

if [[ $# -ne 1 ]]; then
    echo "usage: $0 LOG_FOLDER" >&2
    exit 2
fi
mkdir -p -- "$1" && logs=$(cd -- "$1" && pwd) && cd "$(dirname "$0")/.." || exit 2

python=${PYTHON:-python}
export GPU_MIFS_TEST_REQUIRE=gpu # the tests fail, and do not emulate, if no real GPU is used
export PYTHONUNBUFFERED=1        # a stage that is cut short still leaves its log
status=0
summary=()

# stage NAME SECONDS COMMAND...: a failure does not stop the later stages.
stage() {
    local name=$1 limit=$2 start=$SECONDS outcome
    shift 2
    echo "== $name"
    timeout --kill-after=5 "$limit" "$@" 2>&1 | tee "$logs/$name.log"
    case ${PIPESTATUS[0]} in
        0) outcome=passed ;;
        124 | 137) outcome="FAILED (killed; its limit is $limit s)" status=1 ;;
        *) outcome=FAILED status=1 ;;
    esac
    summary+=("$name: $outcome after $((SECONDS - start)) s")
}

# CuPy compiles hundreds of small kernels on first use, each on one core, so test files run side by side.
# Set JOBS=1 for a GPU that admits only one process.
files=$("$python" -m pytest -q -k cuda --collect-only | grep -o '^tests/[^:]*\.py' | sort -u)
stage tests 140 xargs -P "${JOBS:-8}" -n 1 "$python" -m pytest -q -k cuda <<<"$files"

# Libraries probe the driver with calls that are meant to fail, so those are not reported.
sanitizer=(compute-sanitizer --error-exitcode 1 --report-api-errors no)
kernel_tests=("$python" -m pytest -q tests/test_kernels.py -k cuda)
stage memcheck 70 "${sanitizer[@]}" --tool memcheck "${kernel_tests[@]}"
# By design, tally reads a key while another thread may be setting it with atomicCAS.
stage racecheck 70 "${sanitizer[@]}" --tool racecheck --kernel-name-exclude kns=tally "${kernel_tests[@]}"
stage bench 165 "$python" -m bench gpu

printf '%s\n' "${summary[@]}" | tee "$logs/summary.log"
exit $status
