#compdef sealnet sealnetd
# It reads the programs' --help, so it knows whatever the installed version does.

local program=${~words[1]}
local -a command choices help

if [[ $service == sealnet ]]; then
    help=(${(f)"$($program --help 2>/dev/null)"})
    if ((CURRENT == 2)); then
        choices=(${${${(M)help:#  [a-z]*}#  }%% *} --help --version)
    elif ((CURRENT == 3)) && [[ $PREFIX != -* ]]; then
        choices=(${${${(M)help:#  $words[2] [a-z]*}#  $words[2] }%% *})
    fi
    command=($words[2])
    ((CURRENT < 4)) || [[ $words[3] == -* ]] || command+=($words[3])
fi
if ((!$#choices)); then
    help=(${(f)"$($program $command --help 2>/dev/null)"})
    if [[ $PREFIX == -* ]]; then
        choices=(${${${(M)help:#  --*}#  }%% *})
    else
        choices=(${(s:|:)${${${(M)help:#  $words[CURRENT-1] [a-z]*\|*}#  * }%%[, ]*}})
    fi
fi

if (($#choices)); then
    compadd -- ${(u)choices}
else
    _files
fi
