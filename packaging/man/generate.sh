#!/usr/bin/env bash
# Prints a man page: PAGE.in, with its @REFERENCE@ line replaced by what the program or the header says of itself.
#
#   BUILD=dir VERSION=x.y.z generate.sh sealnet.1|sealnetd.8|libsealnet.3
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$0")

to_roff() {
    awk -f "$here/roff.awk" -f "$here/$1.awk"
}

describe_commands() {
    local names name
    names=$("$BUILD/sealnet" --help | sed -nE 's/^  ([a-z][a-z-]*( [a-z][a-z-]*)?) +[A-Z].*/\1/p')
    while read -r name; do
        echo ".SS $name"
        # shellcheck disable=SC2086 # a name may be two words
        "$BUILD/sealnet" $name --help | to_roff help
    done <<<"$names"
}

case $1 in
sealnet.1) reference=$(describe_commands) ;;
sealnetd.8) reference=$("$BUILD/sealnetd" --help | sed -n '/^  --/,$p' | to_roff help) ;;
libsealnet.3) reference=$(to_roff header <"$here/../../client/lib/sealnet.h") ;;
esac

sed -e "s/@VERSION@/$VERSION/" -e '/^@REFERENCE@$/{r /dev/stdin' -e 'd}' "$here/$1.in" <<<"$reference"
