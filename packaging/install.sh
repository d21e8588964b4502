#!/usr/bin/env bash
# Every installed file, listed once for both `make install` and `make uninstall`, which set the variables.
#
#   install.sh install|uninstall
set -euo pipefail
shopt -s inherit_errexit
umask 022

action=$1
: "${BUILD:?}" "${VERSION:?}" "${SONAME:?}" "${STATIC_LIBS:?}" "${DESTDIR?}"
for name in PREFIX LIBDIR; do
    # The pkg-config file and the unit name these paths, and each has its own rules for quoting.
    if [[ ! ${!name} =~ ^/[[:alnum:]/._+~-]*$ ]]; then
        echo "$name must be an absolute path of letters, digits and /._+~-, not '${!name}'" >&2
        exit 2
    fi
done

# copy MODE PATH SOURCE
copy() {
    if [[ $action == install ]]; then install -D -m "$1" "$3" "$DESTDIR$2"; else rm -f "$DESTDIR$2"; fi
}

# link PATH TARGET
link() {
    if [[ $action == install ]]; then ln -sf "$2" "$DESTDIR$1"; else rm -f "$DESTDIR$1"; fi
}

# generate PATH COMMAND...
generate() {
    [[ $action != install ]] || "${@:2}" >"$scratch"
    copy 644 "$1" "$scratch"
}

fill_in() {
    sed -e "s|@PREFIX@|$PREFIX|g; s|@LIBDIR@|$LIBDIR|g; s|@VERSION@|$VERSION|g; s|@STATIC_LIBS@|$STATIC_LIBS|g" "$1"
}

scratch=$(mktemp)
trap 'rm -f "$scratch"' EXIT

copy 755 "$PREFIX/bin/sealnet" "$BUILD/sealnet"
copy 755 "$PREFIX/bin/sealnetd" "$BUILD/sealnetd"
# sealnetd finds these in ../libexec/sealnet, from wherever it stands.
copy 755 "$PREFIX/libexec/sealnet/sealnet-front" "$BUILD/libexec/sealnet-front"
copy 755 "$PREFIX/libexec/sealnet/sealnet-worker" "$BUILD/libexec/sealnet-worker"

copy 644 "$PREFIX/include/sealnet.h" client/lib/sealnet.h
copy 644 "$LIBDIR/libsealnet.a" "$BUILD/libsealnet.a"
copy 644 "$LIBDIR/libsealnet.so.$VERSION" "$BUILD/$SONAME"
link "$LIBDIR/$SONAME" "libsealnet.so.$VERSION"
link "$LIBDIR/libsealnet.so" "$SONAME"
generate "$LIBDIR/pkgconfig/sealnet.pc" fill_in packaging/sealnet.pc.in

for page in sealnet.1 libsealnet.3 sealnetd.8; do
    generate "$PREFIX/share/man/man${page##*.}/$page" packaging/man/generate.sh $page
done
copy 644 "$PREFIX/share/bash-completion/completions/sealnet" packaging/completion/sealnet.bash
link "$PREFIX/share/bash-completion/completions/sealnetd" sealnet
copy 644 "$PREFIX/share/zsh/site-functions/_sealnet" packaging/completion/sealnet.zsh

generate "$PREFIX/lib/systemd/system/sealnet.service" fill_in packaging/systemd/sealnet.service.in
copy 644 "$PREFIX/lib/sysusers.d/sealnet.conf" packaging/systemd/sysusers.conf

if [[ $action == uninstall && -d $DESTDIR$PREFIX/libexec/sealnet ]]; then
    rmdir --ignore-fail-on-non-empty "$DESTDIR$PREFIX/libexec/sealnet"
fi
if [[ -z $DESTDIR ]] && ((EUID == 0)) && command -v ldconfig >/dev/null; then
    ldconfig
fi
