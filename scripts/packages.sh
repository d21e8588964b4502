#!/usr/bin/env bash
# Finds the packages of packages.txt that some purposes need and this machine lacks.
#
#   packages.sh check PURPOSE...     names them, and fails
#   packages.sh install PURPOSE...   installs them with apt-get; where there is none, the same as check
set -euo pipefail

list=$(dirname "$0")/packages.txt
read -ra compiler <<<"${CC:-cc}"
read -ra preprocessor_flags <<<"${CPPFLAGS:-}"

is_present() {
    case $1 in
    compiler) command -v "${compiler[0]}" ;;
    command) command -v "$2" ;;
    header) "${compiler[@]}" "${preprocessor_flags[@]}" -E -x c - <<<"#include <$2>" ;;
    file) test -e "$2" ;;
    module) python3 -c "import $2" ;;
    runtime) compgen -G "$(clang -print-runtime-dir)/$2*" ;;
    *) false ;;
    esac >/dev/null 2>&1
}

# Sets `missing` to the packages, and `report` to a line about each.
find_missing() {
    local package purposes probe subject purpose
    missing=() report=()
    while read -r package purposes probe subject; do
        [[ $package != '#'* ]] || continue
        for purpose in "$@"; do
            if [[ ,$purposes, == *,$purpose,* ]] && ! is_present "$probe" "$subject"; then
                missing+=("$package")
                report+=("$probe ${subject:-${compiler[0]}} (Debian package $package)")
                break
            fi
        done
    done <"$list"
}

fail_with_report() {
    echo "This machine lacks:"
    printf '  %s\n' "${report[@]}"
    echo "$1"
    exit 1
} >&2

install_missing() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 -o Acquire::Retries=3)
    command -v apt-get >/dev/null ||
        fail_with_report "There is no apt-get here. Install these with your package manager, then try again."
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            fail_with_report "There is no sudo here. As root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    echo "Installing missing Debian packages: ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that we need.
    "${apt[@]}" update || echo "apt-get update failed; trying the package lists at hand." >&2
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        fail_with_report "apt-get failed. As root, run: apt-get install ${missing[*]}"
}

if (($# < 2)) || [[ $1 != check && $1 != install ]]; then
    echo "usage: $0 check|install PURPOSE..." >&2
    exit 2
fi
find_missing "${@:2}"
if [[ $1 == install ]] && ((${#missing[@]})); then
    install_missing
    find_missing "${@:2}"
fi
((${#missing[@]} == 0)) || fail_with_report "On Debian or Ubuntu, run: sudo apt-get install ${missing[*]}"
