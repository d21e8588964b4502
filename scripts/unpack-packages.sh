#!/usr/bin/env bash
# Unpacks Debian packages of any architecture into a folder. apt gets lists of its own there, so the machine's
# packages and architectures stay as they are, and root is not needed.
#
#   unpack-packages.sh ARCHITECTURE FOLDER PACKAGE...
set -euo pipefail

if (($# < 3)); then
    echo "usage: $0 ARCHITECTURE FOLDER PACKAGE..." >&2
    exit 2
fi
architecture=$1 folder=$(realpath -m "$2")
shift 2

mkdir -p "$folder"
state=$(mktemp -d "$folder/apt.XXXXXX")
trap 'rm -rf "$state"' EXIT
cd "$state"
mkdir -p lists/partial cache/archives/partial
touch status
apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache"
    -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3)

echo "Fetching for $architecture: $*"
# One unreachable source fails the update, though the others may have all that we need.
"${apt[@]}" update || echo "apt-get update failed; trying the package lists at hand." >&2
"${apt[@]}" download "$@"
for package in *.deb; do
    dpkg-deb --extract "$package" "$folder"
done
