#!/usr/bin/env bash
# Prints the Debian packages of the shared libraries that some programs link. Their names differ between releases.
#
#   library-packages.sh PROGRAM...
set -euo pipefail

objdump --private-headers "$@" | awk '$1 == "NEEDED" { print "*/" $2 }' | sort -u |
    xargs dpkg-query --search | awk -F: '!/^diversion / { print $1 }' | sort -u
