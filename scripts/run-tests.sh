#!/usr/bin/env bash
# Runs cmocka programs side by side, shows the output of those that fail, and counts their test cases.
#
#   run-tests.sh PROGRAM...
#
# JOBS (2) run at once, each for at most TEST_TIMEOUT (300) seconds. PROGRAM.log keeps each one's output.
# TEST_RUNNER is a command to run each under, such as an emulator.
set -uo pipefail

limit=${TEST_TIMEOUT:-300}
read -ra runner <<<"${TEST_RUNNER:-}"
passed=0 failed=0
declare -A program_of started_at

start() {
    timeout --kill-after=5 "$limit" "${runner[@]}" "$1" >"$1.log" 2>&1 </dev/null &
    program_of[$!]=$1
    started_at[$!]=$SECONDS
}

# A program that dies, or that runs no case at all, counts as one failure.
report() {
    local program=$1 status=$2 seconds=$3 good bad
    good=$(grep -ac '^\[       OK \]' "$program.log")
    bad=$(sed -n 's/^ \([0-9]*\) FAILED TEST(S)$/\1/p' "$program.log" | tail -n 1)
    passed=$((passed + good))
    if ((status == 0 && good > 0 && ${bad:-0} == 0)); then
        echo "ok    $program ($good cases, $seconds s)"
        return
    fi
    failed=$((failed + ${bad:-1}))
    if ((seconds >= limit)); then
        echo "FAIL  $program (stopped after $limit s)"
    else
        echo "FAIL  $program (exit status $status)"
    fi
    sed 's/^/      /' "$program.log"
}

finish_one() {
    local pid
    while true; do
        for pid in "${!program_of[@]}"; do
            kill -0 "$pid" 2>/dev/null && continue
            wait "$pid"
            report "${program_of[$pid]}" $? $((SECONDS - started_at[$pid]))
            unset "program_of[$pid]"
            return
        done
        sleep 0.05
    done
}

# timeout gives each program a process group of its own, which Ctrl-C does not reach.
trap 'kill "${!program_of[@]}" 2>/dev/null; exit 130' INT TERM

program_of=()
for program in "$@"; do
    ((${#program_of[@]} < ${JOBS:-2})) || finish_one
    start "$program"
done
while ((${#program_of[@]})); do
    finish_one
done

echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
