#!/usr/bin/env bash
# Builds the image and tests it, in $IMAGE_FOLDER or else in a folder that is then removed.
set -euo pipefail

if ((EUID != 0)); then
    echo "The image's tests make namespaces and change users. Run: sudo make test-docker" >&2
    exit 1
fi
if [[ ${IMAGE_FOLDER:-} ]]; then
    mkdir -p "$IMAGE_FOLDER"
    export LAYERS=true
else
    IMAGE_FOLDER=$(mktemp -d)
    trap 'rm -rf --one-file-system "$IMAGE_FOLDER"' EXIT
fi
export IMAGE_FOLDER
# The image's mounts end with this namespace.
# shellcheck disable=SC2016
unshare --mount sh -ec '
    tests/docker/build.sh "$IMAGE_FOLDER"
    python3 -B -m unittest discover --verbose --start-directory tests/docker'
