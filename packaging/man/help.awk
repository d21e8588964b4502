# Turns the --help of sealnetd, or of one of sealnet's commands, into roff.

/^Options:$/ || /^$/ { next }
/^Usage: / { print "\\fB" roff(substr($0, 8)) "\\fR\n.PP"; next }
/^Examples?:$/ { print ".PP\n" $0; in_example = 1; next }
in_example { print ".IP\n" roff($0); next }

# "  --name VALUE  help", or "  --name VALUE, or VARIABLE" with the help on the next line.
match($0, /^  --[a-z0-9-]+( [A-Z][A-Z_:]*| [a-z]+(\|[a-z]+)+)?(, or [A-Z0-9_]+)?/) {
    rest = substr($0, RLENGTH + 1)
    print ".TP\n\\fB" roff(substr($0, 1, RLENGTH)) "\\fR"
    if (rest != "")
        print roff(rest)
    next
}

{ print roff($0) }
