#!/usr/bin/env bash
# Shows that the ABI check can fail: builds libsealnet with one edit at a time, and expects the right verdict.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
failed=0

# Applies a sed script to a copy of the library's sources, and links that.
build_edited() {
    rm -rf "$work/client"
    cp -r --parents client/lib "$work"
    sed -i -E "$1" "$work"/client/lib/*.[ch]
    ! diff -rq client/lib "$work/client/lib" >/dev/null || { echo "'$1' no longer changes anything" >&2 && exit 1; }
    "${CC:-cc}" -w -g -std=c11 -shared -fPIC -fvisibility=hidden -D_GNU_SOURCE -DSN_VERSION='"0"' -I"$work" -I. \
        -Wl,-soname,"$SONAME" -Wl,--version-script=client/lib/libsealnet.map -o "$work/$SONAME" \
        "$work"/client/lib/*.c "$BUILD/internal/libproto.a"
}

# expect WHAT SED_SCRIPT [NAME]: with a NAME, the check must fail and report it.
expect() {
    local status=0
    build_edited "$2"
    packaging/abi/abi.sh check "$work/$SONAME" >"$work/report" 2>&1 || status=$?
    if [[ -z ${3:-} && $status == 0 ]] || { [[ -n ${3:-} && $status != 0 ]] && grep -q "$3" "$work/report"; }; then
        echo "ok    $1"
    else
        echo "FAIL  $1" && cat "$work/report"
        failed=1
    fi
}

expect 'a new function, enum value and private member pass' '
    s/^const char \*sealnet_version\(void\)$/SEALNET_API int sealnet_added(void) { return 0; }\n&/
    s/SEALNET_OPT_MAX =/SEALNET_OPT_ADDED = 998, &/
    s/^struct sealnet_(client|session|request|reply) \{/& long added;/'
expect 'a changed enum value fails' 's/SEALNET_U8 = 2/SEALNET_U8 = 77/' SEALNET_U8
expect 'a narrower parameter fails' '/sealnet_audit\(/s/uint64_t/uint32_t/' sealnet_audit
expect 'a removed function fails' 's/\<sealnet_health\>/sealnet_renamed/' sealnet_health
exit $failed
