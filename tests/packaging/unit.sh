# Checks of the installed systemd unit that need no running systemd.
# shellcheck shell=bash

unit=/usr/lib/systemd/system/sealnet.service

check_unit() {
    local complaints
    complaints=$(systemd-analyze verify --man=no $unit 2>&1)
    [[ $complaints != *sealnet* ]] || fail "$complaints"
    expect '' sed -n '/^ProtectProc=/p' $unit # the keeper reads its children's memory in /proc
    systemd-analyze security --offline=yes --threshold=20 $unit | tail -n 1
}

# Prints the system calls among the arguments, and those in the @groups.
expand_calls() {
    local name members
    for name in "$@"; do
        if [[ $name == @* ]]; then
            mapfile -t members < <(systemd-analyze syscall-filter "$name" | awk 'NR > 1 && /^ +[@_a-z]/ { print $1 }')
            expand_calls "${members[@]}"
        else
            echo "$name"
        fi
    done
}

# check_calls_suit_unit STRACE_LOG: the daemon did nothing that the unit forbids.
check_calls_suit_unit() {
    local names family
    sed -nE 's/^[0-9]+ +([a-z0-9_]+)\(.*/\1/p' "$1" | sort -u >used
    shows landlock_restrict_self cat used # so the children were traced too
    read -ra names < <(sed -n 's/^SystemCallFilter=@/@/p' $unit)
    expand_calls "${names[@]}" | sort -u >allowed
    read -ra names < <(sed -n 's/^SystemCallFilter=~//p' $unit)
    expand_calls "${names[@]}" | sort -u >denied
    expect '' comm -23 used allowed
    expect '' comm -12 used denied

    # MemoryDenyWriteExecute and RestrictNamespaces
    expect '' sed -nE '/PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC|CLONE_NEW/p' "$1"
    while read -r family; do
        shows "^RestrictAddressFamilies=.*\<$family\>" cat $unit
    done < <(grep -oP ' socket\(\K\w+' "$1" | sort -u)
}
