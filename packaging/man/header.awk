# Turns sealnet.h into roff: a subsection for each "---- Title ----", and each declaration with its comment.

function without_marks(line) {
    sub(/^ *(\/\*|\* )/, "", line)
    sub(/\*\/$/, "", line)
    return roff(line)
}

function flush_comment(macro) {
    if (comment != "")
        printf "%s\n%s", macro, comment
    comment = ""
}

function print_declaration(text,    remark) {
    sub(/^SEALNET_API /, "", text)
    gsub(/  +/, " ", text)
    if (match(text, /\/\*.*\*\//)) {
        remark = substr(text, RSTART)
        text = substr(text, 1, RSTART - 1)
        comment = comment without_marks(remark) "\n"
    }
    print ".PP\n\\fB" roff(text) "\\fR"
    flush_comment(".IP")
}

/^typedef/ { begun = 1 }
!begun || /^#/ || /^}$/ { next }

/^typedef enum/ { flush_comment(".PP"); in_enum = 1; print ".PP\n.EX" }
in_enum {
    print (/^ / ? "    " : "") roff($0)
    if (/^}/) {
        in_enum = 0
        print ".EE"
    }
    next
}

/^\/\* ---- / { split($0, parts, / *---- */); print ".SS " parts[2]; next }
/^\/\*/ || /^ \* / { comment = comment without_marks($0) "\n"; next }
/^$/ { flush_comment(".PP"); next }

{ declaration = declaration $0 }
/;/ { print_declaration(declaration); declaration = "" }
