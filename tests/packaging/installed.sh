# Checks of an installed tree, whose programs are on PATH and whose library pkg-config finds.
# shellcheck shell=bash

run_main_job() {
    local flags expected="header $VERSION library $VERSION daemon $VERSION"$'\n'0110
    local strict=(-Wall -Wextra -pedantic -Werror)
    expect "sealnet $VERSION" sealnet --version
    expect "sealnetd $VERSION" sealnetd --version
    expect "$VERSION" pkg-config --modversion sealnet

    cp "$SOURCE/tests/packaging/main_job.c" .
    read -ra flags < <(pkg-config --cflags --libs sealnet)
    cc -std=c99 "${strict[@]}" main_job.c "${flags[@]}" -o job
    shows "NEEDED.*\[$SONAME\]" readelf -d job
    expect "$expected" ./job
    g++ -std=c++11 "${strict[@]}" -x c++ main_job.c "${flags[@]}" -o job++
    expect "$expected" ./job++
    read -ra flags < <(pkg-config --cflags --libs --static sealnet)
    cc main_job.c "${flags[@]/#-lsealnet/-l:libsealnet.a}" -o job-static
    expect "$expected" ./job-static

    printf '%s\n' size,kind 1,small 2,small 8,large 9,large >rows.csv
    echo '{"network": {"input": [1], "optimizer": {"type": "adam", "lr": 0.1}},
           "layers": [{"type": "dense", "outputs": 2}, {"type": "softmax"}]}' >net.json
    sealnet train --network net.json --data rows.csv --label kind --standardize --epochs 40 --seed 1 --no-owner \
        --out model.age >/dev/null
    expect $'small\nsmall\nlarge\nlarge' sealnet predict --model model.age --data rows.csv
}

# check_binaries PREFIX
check_binaries() {
    local file library declared
    library=$(pkg-config --variable=libdir sealnet)/$SONAME
    for file in "$1"/bin/sealnet{,d} "$1"/libexec/sealnet/sealnet-{front,worker} "$library"; do
        shows 'Type: +DYN' readelf -h "$file"
        shows GNU_RELRO readelf -lW "$file"
        shows 'GNU_STACK.* RW ' readelf -lW "$file"
        shows BIND_NOW readelf -d "$file"
        shows __stack_chk_fail nm -D "$file"
        shows '__[a-z]+_chk@' nm -D "$file"
        [[ ! $(readelf -d "$file") =~ RPATH|RUNPATH|TEXTREL ]] || fail "$file has a search path or text relocations"
    done
    declared=$(cc -E -P "$1/include/sealnet.h" | grep -oE '\<sealnet_[a-z0-9_]+\(' | tr -d '(' | sort -u)
    expect "$declared" exported_by -D "$library"
    expect "$declared" exported_by -g "${library%/*}/libsealnet.a"
}

exported_by() {
    nm --defined-only "$@" | awk 'NF == 3 && $2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort -u
}

# check_page FILE WORD...: it renders without a warning, and names every word.
check_page() {
    local text word
    text=$(gzip -cdf "$1" | groff -man -ww -Tascii -P-cbou -rLL=500n 2>warnings)
    expect '' cat warnings
    for word in "${@:2}"; do
        grep -qF -- "$word" <<<"$text" || fail "$1 lacks $word"
    done
}

# check_manual PREFIX: the words come from the sources, not from the --help that the pages are made of.
check_manual() {
    local words
    mapfile -t words < <(grep -rhoP '^ +\.name = "\K[a-z -]+' "$SOURCE/client/cli/commands" | sed 's/^/sealnet /')
    ((${#words[@]} > 20)) || fail "found only ${#words[@]} commands"
    check_page "$1"/share/man/man1/sealnet.1* "${words[@]}" '--epochs N'
    mapfile -t words < <(grep -oP '^ +\{"\K--[a-z-]+' "$SOURCE/server/keeper/options.c")
    ((${#words[@]} > 15)) || fail "found only ${#words[@]} flags"
    check_page "$1"/share/man/man8/sealnetd.8* "${words[@]}" SEALNET_STATE_DIR
    mapfile -t words < <(exported_by -D "$(pkg-config --variable=libdir sealnet)/$SONAME" | sed 's/$/(/')
    check_page "$1"/share/man/man3/libsealnet.3* "${words[@]}" SEALNET_OPT_PIN
}

# Each prints what its shell offers for the last of the words.
bash_offers() {
    bash -c 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _sealnet "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"' "$@"
}

zsh_offers() {
    # shellcheck disable=SC2016 # zsh expands these
    zsh -fc 'compadd() { shift; print -r -- ${(M)@:#$PREFIX*} }; _files() { : }
        words=("$@") CURRENT=$# PREFIX=$@[-1] service=$1; () { source $1 } $0' "$@"
}

# check_completion bash_offers|zsh_offers FILE
check_completion() {
    expect train "$@" sealnet tra
    expect checkpoint "$@" sealnet sessions che
    expect contribute "$@" sealnet federation con
    expect --accepts "$@" sealnet federation contribute --acc
    expect --epochs "$@" sealnet train --data rows.csv --epo
    expect --max-rate "$@" sealnet keys create clinic --max-r
    expect '' "$@" sealnet train --data ''
    expect --state-dir "$@" sealnetd --stat
    expect 'auto on proxy' "$@" sealnetd --tls ''
}
