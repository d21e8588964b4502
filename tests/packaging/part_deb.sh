#!/usr/bin/env bash
# Installs the .deb on this machine, uses it, installs it again as an upgrade would, and purges it.
# shellcheck source-path=SCRIPTDIR
((EUID == 0)) || exec sudo --preserve-env=SOURCE,BUILD,VERSION,SONAME "$0"
source "$(dirname "$0")/support.sh"
source "$(dirname "$0")/installed.sh"
source "$(dirname "$0")/unit.sh"

package=$BUILD/sealnet_${VERSION}_$(dpkg --print-architecture).deb
state=/var/lib/sealnet
if dpkg -s sealnet &>/dev/null || getent passwd sealnet || [[ -e $state || -e /etc/default/sealnet ]]; then
    fail "This machine has sealnet's package, user, settings or state folder, which the test would remove."
fi

clean_up() {
    stop_daemon || true
    dpkg --purge sealnet &>/dev/null
    rm -rf $state
    ! getent passwd sealnet >/dev/null || userdel sealnet
}
trap clean_up EXIT

# Slim images leave manuals out.
install_package() {
    dpkg --path-include='/usr/share/*' "$@" --install "$package"
}

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
install_package
shows 'libmicrohttpd.*libsodium' dpkg-query -Wf "\${Depends}" sealnet
check_binaries /usr
check_manual /usr
check_completion bash_offers /usr/share/bash-completion/completions/sealnetd
check_completion zsh_offers /usr/share/zsh/vendor-completions/_sealnet
check_unit

install -d -o sealnet -g sealnet -m 700 state
start_daemon setpriv --reuid sealnet --regid sealnet --clear-groups --no-new-privs --bounding-set -all \
    strace -DDfq -o state/calls sealnetd
run_main_job
stop_daemon
check_calls_suit_unit state/calls

cp -a state $state
echo SEALNET_THREADS=1 >>/etc/default/sealnet
install_package --no-triggers
shows ^SEALNET_THREADS=1 cat /etc/default/sealnet
mapfile -t files < <(dpkg -L sealnet | grep sealnet)
dpkg --purge sealnet
for file in "${files[@]}"; do
    [[ ! -e $file ]] || fail "$file is left behind"
done
cmp state/keys $state/keys
expect sealnet stat -c %U $state
