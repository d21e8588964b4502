# Makes plain text safe as a line of roff.
function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/`/, "", text)
    sub(/^ +/, "", text)
    sub(/ +$/, "", text)
    return (text ~ /^\./ ? "\\&" : "") text
}
