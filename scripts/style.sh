#!/usr/bin/env bash
# Formats or lints every source file. Run it from the project's root.
#
#   style.sh format
#   style.sh lint COMPILER_FLAG...
set -uo pipefail

build=${BUILD:-build}
venv=$build/lint-venv

# .inc files are C templates: formatted on their own, and linted through the files that include them.
files() {
    find . \( -path ./build -o -path "./${build#"$PWD"/}" -o -name '.?*' \) -prune -o \
        -type f -regextype posix-extended -regex ".*\.($1)" -printf '%P\n' | sort
}
mapfile -t c_files < <(files 'c|h|inc')
mapfile -t shell_files < <(files sh)
mapfile -t python_files < <(files py)
mapfile -t python_sources < <(files py | grep -Ev '^client/python/tests/|/(test_[a-z_]*|conftest)\.py$')

# Debian has no ruff, so the Python tools live in a virtual environment.
python_tool() {
    if ! cmp -s scripts/lint-requirements.txt "$venv/installed.txt"; then
        echo "Installing ruff and mypy into $venv"
        scripts/packages.sh install python python-lint && python3 -m venv "$venv" &&
            "$venv/bin/pip" install -q --disable-pip-version-check -r scripts/lint-requirements.txt &&
            cp scripts/lint-requirements.txt "$venv/installed.txt" || return
    fi
    "$venv/bin/$1" "${@:2}"
}

# TIDY_STATES bounds the paths that the analyser follows through each function, which is where its time goes.
tidy() {
    local depth=(-Xclang -analyzer-config -Xclang "max-nodes=${TIDY_STATES:-225000}")
    files c | xargs -P "${JOBS:-2}" -I{} clang-tidy --quiet {} -- "$@" "${depth[@]}" 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
}

format() {
    clang-format -i "${c_files[@]}" || return
    ((${#python_files[@]} == 0)) || python_tool ruff format -q --line-length 110 "${python_files[@]}"
}

# Runs every tool even after one fails, so that one run shows all there is to mend.
lint() {
    local failures=()
    clang-format --dry-run -Werror "${c_files[@]}" || failures+=("clang-format (run make format)")
    shellcheck .ci/run "${shell_files[@]}" packaging/completion/*.bash packaging/deb/p* || failures+=(shellcheck)
    if ((${#python_files[@]})); then
        python_tool ruff check -q "${python_files[@]}" || failures+=(ruff)
        # PyTorch is too large to install for this, so its classes are Any.
        python_tool mypy --strict --ignore-missing-imports --allow-subclassing-any "${python_sources[@]}" || failures+=(mypy)
    fi
    tidy "$@" || failures+=(clang-tidy)
    ((${#failures[@]})) || return 0
    printf 'Failed: %s\n' "${failures[@]}" >&2
    return 1
}

case ${1:-} in
format) format ;;
lint) lint "${@:2}" ;;
*)
    echo "usage: $0 format | lint COMPILER_FLAG..." >&2
    exit 2
    ;;
esac
