# What every part shares: assertions, and a daemon whose state is in the current folder.
# shellcheck shell=bash
set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
trap stop_daemon EXIT

: "${SOURCE:?}" "${BUILD:?}" "${VERSION:?}" "${SONAME:?}"
daemon=''

fail() {
    echo "$*" >&2
    exit 1
}

# expect TEXT COMMAND...: the command succeeds, and prints exactly that.
expect() {
    local printed
    printed=$("${@:2}")
    [[ $printed == "$1" ]] || fail "${*:2} printed '$printed', not '$1'"
}

# shows REGEX COMMAND...
shows() {
    local printed
    printed=$("${@:2}")
    grep -qE -- "$1" <<<"$printed" || fail "${*:2} does not show '$1'"
}

# start_daemon COMMAND...: with no flag, so the variables are tried too.
start_daemon() {
    export SEALNET_STATE_DIR=$PWD/state
    SEALNET_LISTEN=127.0.0.1:0 "$@" &
    daemon=$!
    for _ in {1..600}; do
        [[ ! -e $SEALNET_STATE_DIR/endpoint ]] || return 0
        kill -0 $daemon || break
        sleep 0.05
    done
    fail "$* did not start"
}

stop_daemon() {
    local pid=$daemon
    daemon=''
    [[ -z $pid ]] || { kill "$pid" && wait "$pid"; }
}
