#!/usr/bin/env bash
# Runs libFuzzer programs, JOBS (2) at once, and prints a line about each. Run it from the project's root.
#
#   fuzz.sh PROGRAM...
#
# Each runs for FUZZ_SECONDS (600), growing PROGRAM.corpus/. With FUZZ_RUNS it makes that many runs from its seeds
# alone, with a fixed random seed. PROGRAM.log keeps the output, and PROGRAM.crash-* an input that failed.
set -uo pipefail

fuzz() {
    local program=$1 corpus=$1.corpus extent=("-max_total_time=${FUZZ_SECONDS:-600}")
    if [[ -n ${FUZZ_RUNS:-} ]]; then
        corpus=$program.short-corpus extent=("-runs=$FUZZ_RUNS" -seed=1 -reload=0)
        rm -rf "$corpus"
    fi
    mkdir -p "$corpus"
    if FUZZ_SEEDS_TO=$corpus "$program" >"$program.log" 2>&1 &&
        "$program" "${extent[@]}" -max_len=20000 -timeout=60 -artifact_prefix="$program." "$corpus" >"$program.log" 2>&1; then
        awk -v name="${program##*/}" '$2 == "DONE" { edges = $4 }
            $1 == "Done" { printf "ok    %s: %s runs in %s s, %s edges, no finding\n", name, $2, $5, edges }' "$program.log"
    else
        echo "FAIL  $program"
        tail -n 60 "$program.log" | sed 's/^/      /'
        return 1
    fi
}

export -f fuzz
# shellcheck disable=SC2016
printf '%s\0' "$@" | xargs -0 -n 1 -P "${JOBS:-2}" bash -c 'fuzz "$0"'
