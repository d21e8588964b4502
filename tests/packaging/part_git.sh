#!/usr/bin/env bash
# Clones the last commit, builds it with clang and no warning, installs it under a prefix, uses it and uninstalls it.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/support.sh"
source "$(dirname "$0")/installed.sh"

prefix=$PWD/prefix
git clone -q --depth 1 "file://$SOURCE" clone
make -C clone -s -j"${JOBS:-2}" install BUILD=build CC=clang CFLAGS=-O2 WERROR=1 PREFIX="$prefix" >/dev/null
mv clone out-of-reach

export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
expect "$prefix/lib" pkg-config --variable=libdir sealnet
shows 'clang version' readelf -p .comment "$prefix/bin/sealnetd"
check_binaries "$prefix"
start_daemon "$prefix/bin/sealnetd"
run_main_job
stop_daemon

make -C out-of-reach -s uninstall PREFIX="$prefix"
expect '' find "$prefix" ! -type d
