#!/usr/bin/env bash
# Holds libsealnet to the ABI recorded for its soname, in SONAME.xml beside this script.
#
#   abi.sh check LIBRARY    fails on anything but an addition
#   abi.sh record LIBRARY   records the additions too; a break needs a new soname
set -euo pipefail

action=$1 library=$2
soname=$(objdump -p "$library" | awk '$1 == "SONAME" { print $2 }')
baseline=$(dirname "$0")/$soname.xml
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
current=$work/current.xml

fail() {
    echo "$*" >&2
    exit 1
}

# What the public header shows, with nothing of the machine that built it. Given --header-file instead of a
# folder, abidw 2.2 drops the enums' values.
cp client/lib/sealnet.h "$work"
abidw --headers-dir "$work" --drop-private-types --exported-interfaces-only --drop-undefined-syms \
    --no-architecture --no-corpus-path --no-comp-dir-path --no-elf-needed --no-show-locs --no-parameter-names \
    --type-id-style hash "$library" >"$current"
# Without types, only the functions' names would be compared.
grep -q '<enumerator' "$current" || fail "$library has no debug information; build it with -g."

if [[ -e $baseline ]]; then
    abidiff --no-default-suppression --no-added-syms "$baseline" "$current" ||
        fail "This breaks programs that are linked with $soname. Undo it, or raise SONAME in mk/client.mk."
elif [[ $action == check ]]; then
    fail "No ABI is recorded for $soname; run make abi-baseline."
fi

if [[ $action == record ]]; then
    cat "$current" >"$baseline"
else
    echo "$soname keeps its ABI: $(grep -c '<elf-symbol ' "$baseline") functions recorded, $(grep -c '<elf-symbol ' "$current") built."
fi
