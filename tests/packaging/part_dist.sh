#!/usr/bin/env bash
# The archive holds the very tree that part_git.sh builds, and make finds all that it needs there without git.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/support.sh"

tar -xzf "$BUILD/sealnet-$VERSION.tar.gz"
git clone -q --depth 1 "file://$SOURCE" clone
diff -r --no-dereference --exclude=.git clone "sealnet-$VERSION"
shows 'packaging/install.sh install' make -C "sealnet-$VERSION" --dry-run install BUILD=build
