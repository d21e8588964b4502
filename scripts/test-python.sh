#!/usr/bin/env bash
# Installs the Python package as a user would, and tests it. Run it from the project's root.
#
#   test-python.sh client|torch [PYTEST_ARGUMENT...]
#
# The environment is made once, in BUILD. SEALNET_TEST_PYTHON names an interpreter to use instead.
set -euo pipefail

part=${1:?usage: $0 client|torch [PYTEST_ARGUMENT...]}
build=${BUILD:-$PWD/build}
folder=$build/python-$part
python=${SEALNET_TEST_PYTHON:-$folder/bin/python}
needs=(numpy safetensors pytest hatchling 'tritonclient[http]' ml_dtypes)
selection=(client/python/tests --ignore client/python/tests/torch_extra)
if [[ $part == torch ]]; then
    needs+=(torch huggingface_hub)
    selection=(client/python/tests)
fi

pip_install() {
    PIP_ROOT_USER_ACTION=ignore "$python" -m pip install -q --disable-pip-version-check "$@"
}

make_environment() {
    echo "Installing ${needs[*]} into $folder"
    rm -rf "$folder"
    if [[ $part == torch ]] && command -v micromamba >/dev/null; then
        micromamba create -qy -p "$folder" --override-channels -c conda-forge pytorch-cpu pip
    else
        scripts/packages.sh install python python-test
        python3 -m venv "$folder"
    fi
    pip_install "${needs[@]}"
    echo "${needs[*]}" >"$folder/installed"
}

isolation=()
if [[ -z ${SEALNET_TEST_PYTHON:-} ]]; then
    [[ $(cat "$folder/installed" 2>/dev/null) == "${needs[*]}" ]] || make_environment
    isolation=(--no-build-isolation) # so that later runs need no network
fi
# Without torch its tests would not be collected, and the run would pass.
[[ $part != torch ]] || "$python" -c 'import torch'

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
pip_install "${isolation[@]}" --no-deps --target "$site" ./client/python
BUILD=$build PYTHONPATH=$site "$python" -m pytest -q "${selection[@]}" "${@:2}"
