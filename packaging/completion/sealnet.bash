# Completion for sealnet and sealnetd. It reads their --help, so it knows whatever the installed version does.
# shellcheck shell=bash

# The words that may follow the command word $2, or the first words if $2 is empty.
_sealnet_commands() {
    "$1" --help 2>/dev/null | sed -nE "s/^  ${2:+$2 }([a-z][a-z-]*) .*/\1/p"
}

_sealnet() {
    local program=${1/#\~/$HOME} word=$2 previous=$3 command=() choices='' help
    if [[ $program != *sealnetd ]]; then
        [[ ${COMP_WORDS[1]} == *[^a-z-]* ]] || command=("${COMP_WORDS[1]}")
        ((COMP_CWORD < 3)) || [[ ${COMP_WORDS[2]} == -* ]] || command+=("${COMP_WORDS[2]}")
        if ((COMP_CWORD == 1)); then
            choices="$(_sealnet_commands "$program") --help --version"
        elif ((COMP_CWORD == 2 && ${#command[@]})) && [[ $word != -* ]]; then
            choices=$(_sealnet_commands "$program" "${command[0]}")
        fi
    fi
    if [[ -z $choices ]]; then
        help=$("$program" "${command[@]}" --help 2>/dev/null)
        if [[ $word == -* ]]; then
            choices=$(sed -nE 's/^  (--[a-z0-9-]+).*/\1/p' <<<"$help")
        elif [[ $previous =~ ^--[a-z0-9-]+$ ]]; then
            choices=$(sed -nE "s/^  $previous ([a-z]+(\|[a-z]+)+).*/\1/p" <<<"$help" | tr '|' ' ')
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

# With nothing to offer, bash completes a file's name.
complete -o default -F _sealnet sealnet sealnetd
