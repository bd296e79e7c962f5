#!/usr/bin/env bash
# Checks and times gpu_mifs on a GPU, from a plain checkout. It needs no install, network, Dask or Polars.
# The stages run in order of worth, so a run that is cut short still has the main job and its timings.
#
#   PYTHON    the interpreter (python)
#   JOBS      test processes (8); 1 for a GPU that admits only one
#   SCALE     the size of the benchmarks' inputs (1)
#   PATIENCE  multiplies each stage's time limit (1)
set -uo pipefail

all_stages=(versions check headline demo tests bench memcheck racecheck)
if [[ $# -lt 1 ]]; then
    echo "usage: $0 LOG_FOLDER [STAGE...]; the stages are: ${all_stages[*]}" >&2
    exit 2
fi
mkdir -p -- "$1" && logs=$(cd -- "$1" && pwd) && cd "$(dirname "$0")/.." || exit 2
shift

python=${PYTHON:-python}
export GPU_MIFS_TEST_REQUIRE=${GPU_MIFS_TEST_REQUIRE:-gpu} # a CUDA test fails where it would skip
export PYTHONUNBUFFERED=1                                  # a stage that is cut short still leaves its log
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}          # for the processes that tests start elsewhere

mifs=("$python" -m gpu_mifs)
bench=("$python" -m bench --scale "${SCALE:-1}")
pytest=("$python" -m pytest -q -m cuda)
# Libraries probe the driver with calls that are meant to fail, so those are not reported.
sanitizer=(compute-sanitizer --error-exitcode 1 --report-api-errors no)

# Sets the stage's limit in seconds, and its command.
plan() {
    case $1 in
        versions) limit=60 command=("${mifs[@]}" info) ;;
        check) limit=180 command=("${mifs[@]}" check --backend cuda) ;;
        headline) limit=240 command=("${bench[@]}" gpu/words gpu/codes-uniform gpu/floats gpu/mrmr-uniform) ;;
        demo) limit=90 command=("${mifs[@]}" demo) ;;
        # CuPy compiles hundreds of small kernels on first use, each on one core.
        tests) limit=300 command=("${pytest[@]}" -n "${JOBS:-8}" --dist loadgroup) ;;
        bench) limit=240 command=("${bench[@]}" gpu/pairs gpu/codes-skewed gpu/permutations gpu/from-host gpu/non-zeros gpu/mrmr-skewed) ;;
        memcheck) limit=150 command=("${sanitizer[@]}" --tool memcheck "${pytest[@]}" tests/test_kernels.py) ;;
        # By design, tally reads a key while another thread may be setting it with atomicCAS.
        racecheck) limit=150 command=("${sanitizer[@]}" --tool racecheck --kernel-name-exclude kns=tally "${mifs[@]}" check --backend cuda) ;;
        *) echo "there is no stage $1; the stages are: ${all_stages[*]}" >&2 && exit 2 ;;
    esac
    limit=$((limit * ${PATIENCE:-1}))
}

stages=("${@:-${all_stages[@]}}")
for stage in "${stages[@]}"; do plan "$stage"; done # a wrong name is refused before any work

status=0
: >"$logs/summary.log"
for stage in "${stages[@]}"; do # a failure does not stop the later ones
    plan "$stage"
    echo "== $stage"
    start=$SECONDS
    timeout --kill-after=5 "$limit" "${command[@]}" 2>&1 | tee "$logs/$stage.log"
    case ${PIPESTATUS[0]} in
        0) outcome=passed ;;
        124 | 137) outcome="FAILED (killed; its limit is $limit s)" status=1 ;;
        *) outcome=FAILED status=1 ;;
    esac
    echo "$stage: $outcome after $((SECONDS - start)) s" >>"$logs/summary.log"
done
cat "$logs/summary.log"
exit $status
