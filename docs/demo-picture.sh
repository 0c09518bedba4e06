#!/bin/sh
# Draws the README's picture from a terminal recording of `./dev demo`: demo-picture.sh <RECORDING >demo.svg
# It only leaves lines out: the dry run, diffs, progress, and the steps of two stages.
set -eu

awk '
function add(text) {
    if (text != last) lines[++count] = text
    last = text
}

# Colours and bold become classes, and a line that is too wide ends in dots.
function draw(text,    out, classes, room, part, code) {
    room = columns
    while (text != "" && room > 0) {
        if (match(text, /^\033\[[0-9]+m/)) {
            code = substr(text, 3, RLENGTH - 3)
            classes = code == "0" ? "" : classes " c" code
            text = substr(text, RLENGTH + 1)
            continue
        }
        part = match(text, /\033\[[0-9]+m/) ? substr(text, 1, RSTART - 1) : text
        text = substr(text, length(part) + 1)
        room -= length(part)
        if (room < 0) part = substr(part, 1, length(part) + room - 3) "..."
        gsub(/&/, "\\&amp;", part)
        gsub(/</, "\\&lt;", part)
        out = out (classes == "" ? part : "<tspan class=\"" substr(classes, 2) "\">" part "</tspan>")
    }
    return out
}

BEGIN { columns = 106 }
{
    sub(/\r$/, "")
    # A spinner leaves only what was written after it was last erased.
    sub(/.*(\r|\033\[2K|\033\[[0-9]+A)/, "")
}
/^\$ / { shown = $0 !~ /--dry-run/; $0 = "\033[32m" $0 }
/^A client wrote/ { shown = 0 }
/^$/ { folded = 0 }
!shown || /^\[[0-9]+\// || /^    [^ ]/ || (/^       / && !/=> |roll back/) { next }
folded { add("\033[2m     ..."); next }
{ add($0) }
/Prepare the hosts|Join worker-002/ { folded = 1 }

END {
    if (last == "") count--
    if (count < 1) exit 1
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\">\n", columns * 7.9 + 32, count * 17 + 28
    print "<style>text{font:13px ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace;fill:#d6dbe1;white-space:pre}"
    print ".c1{font-weight:bold}.c2{fill:#7d8590}.c31{fill:#ff7b72}.c32{fill:#7ee787}.c33{fill:#e3b341}.c36{fill:#76d7e8}</style>"
    print "<rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#161b22\"/>"
    for (row = 1; row <= count; row++)
        if (lines[row] != "") printf "<text x=\"16\" y=\"%d\" xml:space=\"preserve\">%s</text>\n", row * 17 + 10, draw(lines[row])
    print "</svg>"
}'
