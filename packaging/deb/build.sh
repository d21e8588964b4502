#!/usr/bin/env bash
# Packs what `make install` installs as BUILD/sealnet_VERSION_ARCHITECTURE.deb. `make deb` sets the variables.
set -euo pipefail
shopt -s inherit_errexit
umask 022

here=$(dirname "$0")
maintainer=${DEB_MAINTAINER:-The sealnet authors <nobody@sealnet.invalid>}
architecture=$(dpkg --print-architecture)
libdir=usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || stat -c %Y VERSION)}
export SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/sealnet
doc=$root/usr/share/doc/sealnet
binaries=()

stage_files() {
    DESTDIR=$root PREFIX=/usr LIBDIR=/$libdir "$here/../install.sh" install
    binaries=("$root"/usr/bin/* "$root"/usr/libexec/sealnet/* "$root/$libdir/libsealnet.so.$VERSION")
    strip --strip-unneeded --remove-section=.comment "${binaries[@]}"
    strip --strip-debug --remove-section=.comment --enable-deterministic-archives "$root/$libdir/libsealnet.a"
    mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
    install -D -m 644 "$here/default" "$root/etc/default/sealnet"
    install -D -m 644 "$here/lintian-overrides" "$root/usr/share/lintian/overrides/sealnet"
}

stage_documents() {
    install -D -m 644 LICENSE "$doc/copyright"
    install -m 644 README.md "$doc"
    install -D -m 644 -t "$doc/docs" docs/*.*
    printf 'sealnet (%s) unstable; urgency=medium\n\n  * Version %s.\n\n -- %s  %s\n' \
        "$VERSION" "$VERSION" "$maintainer" "$(date -uRd "@$SOURCE_DATE_EPOCH")" >"$doc/changelog"
    gzip -9n "$doc/changelog" "$root"/usr/share/man/man*/*
}

# The packages of the libraries that the binaries link, with the versions that their symbols need. No symbol
# shows which of libcurl's options are used, so that version is stated.
find_dependencies() {
    printf '%s\n' 'Source: sealnet' 'Build-Depends: libcurl4-openssl-dev (>= 7.80)' '' 'Package: sealnet' \
        'Architecture: any' >"$work/debian/control"
    (cd "$work" && dpkg-shlibdeps -O "${binaries[@]}") | sed 's/^shlibs:Depends=//'
}

write_control_files() {
    local depends size
    size=$(du -sk --apparent-size "$root" | cut -f1)
    install -D -m 755 -t "$root/DEBIAN" "$here"/{postinst,prerm,postrm}
    echo "libsealnet ${SONAME##*.} sealnet (>= $VERSION)" >"$root/DEBIAN/shlibs"
    echo /etc/default/sealnet >"$root/DEBIAN/conffiles"
    echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"
    (cd "$root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
    depends=$(find_dependencies)
    printf '%s\n' 'Package: sealnet' "Version: $VERSION" "Architecture: $architecture" "Maintainer: $maintainer" \
        "Installed-Size: $size" "Depends: adduser, $depends" | cat - "$here/control" >"$root/DEBIAN/control"
}

stage_files
stage_documents
write_control_files
package=$BUILD/sealnet_${VERSION}_$architecture.deb
dpkg-deb --root-owner-group -Zxz -z1 --build "$root" "$package" >/dev/null
echo "$package"
