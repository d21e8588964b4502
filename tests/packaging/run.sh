#!/usr/bin/env bash
# Tries each way to install sealnet, outside the checkout. `make test-install` sets the variables.
#
#   run.sh [deb|git|python|dist]...
#
# The parts run side by side, each as tests/packaging/part_NAME.sh in an empty folder of its own.
set -uo pipefail

export SOURCE=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work" # the daemon's own user comes here too
# Neither the caller's make nor its daemon may show through.
unset MAKEFLAGS MFLAGS MAKELEVEL "${!SEALNET_@}"

run_part() {
    mkdir "$work/$1"
    if (cd "$work/$1" && "$SOURCE/tests/packaging/part_$1.sh") >"$work/$1.log" 2>&1 </dev/null; then
        echo "ok    $1 ($SECONDS s)"
    else
        echo "FAIL  $1"
        sed 's/^/      /' "$work/$1.log"
        return 1
    fi
}

(($#)) || set -- deb git python dist
parts=() status=0
for part in "$@"; do
    run_part "$part" &
    parts+=($!)
done
for pid in "${parts[@]}"; do
    wait "$pid" || status=1
done
exit $status
