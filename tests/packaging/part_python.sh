#!/usr/bin/env bash
# Installs the Python package as a wheel, which is built from its sdist, and then from a git URL.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/support.sh"

export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PIP_QUIET=1
unset PYTHONPATH

run_main_job() {
    expect "package $VERSION module $VERSION daemon $VERSION"$'\n'0110 venv/bin/python main_job.py
    shows py.typed find venv -path "*/sealnet/py.typed"
    cmp "$SOURCE/LICENSE" venv/lib/*/site-packages/sealnet-*.dist-info/licenses/LICENSE
}

cp "$SOURCE/tests/packaging/main_job.py" .
cp -r "$SOURCE/client/python" copy
python3 -m venv venv
start_daemon "$BUILD/sealnetd"

venv/bin/pip install hatchling
(cd copy && ../venv/bin/hatchling build -t sdist -d ..)
venv/bin/pip wheel --no-deps --no-build-isolation "sealnet-$VERSION.tar.gz"
venv/bin/pip install --no-compile "sealnet-$VERSION-py3-none-any.whl"
run_main_job

venv/bin/pip uninstall -y sealnet
venv/bin/pip install "git+file://$SOURCE#subdirectory=client/python"
run_main_job
stop_daemon
