#!/usr/bin/env bash
# Builds docker/Dockerfile with buildah, with no engine and no registry. Run it as root, from the project's root.
#
#   build.sh FOLDER
#
# Leaves the mounted file systems `base` and `root`, the image's `config.json`, and Docker's `seccomp.json` in FOLDER.
# With LAYERS=true, a second run on the same folder reuses the layers of the first.
set -euo pipefail

folder=$(realpath "$1")
base=localhost/sealnet-base
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker # the other format has no HEALTHCHECK

buildah() {
    command buildah --root "$folder/storage" --runroot "$folder/run" "$@"
}

# Like debian:bookworm-slim, but with the manuals and translations, so that sizes err on the high side.
make_base() {
    local container
    container=$(buildah from scratch)
    mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io bookworm "$(buildah mount "$container")"
    buildah commit --quiet --rm "$container" $base >/dev/null
}

# mount_image IMAGE LINK
mount_image() {
    ln -sfn "$(buildah mount "$(buildah from --pull-never "$1")")" "$folder/$2"
}

# Debian ships the profile among Docker's Go sources. Installing those would bring a hundred more packages.
unpack_profile() (
    cd "$folder"
    apt-get -qq update || echo "apt-get update failed; trying the package lists at hand." >&2
    apt-get -qq -o APT::Sandbox::User=root download golang-github-docker-docker-dev
    dpkg-deb --fsys-tarfile golang-github-docker-docker-dev_*.deb |
        tar -xO --wildcards '*/profiles/seccomp/default.json' >seccomp.json
)

[[ -s $folder/seccomp.json ]] || unpack_profile
buildah inspect --type image $base &>/dev/null || make_base
echo "The base is ready after $SECONDS s"
buildah build --pull-never --layers="${LAYERS:-false}" --build-arg BASE=$base -f docker/Dockerfile -t sealnet . \
    >"$folder/build.log" 2>&1 || {
    tail -n 40 "$folder/build.log" >&2
    exit 1
}
buildah inspect --type image sealnet >"$folder/config.json"
mount_image $base base
mount_image sealnet root
echo "The image is ready after $SECONDS s"
