# shellcheck shell=bash
# Sourced by the demos: shows each command, runs it and checks its outcome.

heading() {
    printf '\n## %s\n' "$*"
}

wrong() {
    echo "   WRONG: $*" >&2
    exit 1
}

show() {
    echo "\$ $1"
    bash -o pipefail -c "$1" 2>&1 | sed 's/^/   /'
    return "${PIPESTATUS[0]}"
}

# allowed COMMAND: the shell command must succeed.
allowed() {
    show "$1" || wrong "that should have worked"
}

# refused COMMAND: the shell command must fail.
refused() {
    if show "$1"; then wrong "that should have been refused"; fi
}

# taint_is SESSION LEVEL
taint_is() {
    local taint
    taint=$(taintfs status --session "$1" --json | jq -r .taint)
    [[ $taint == "$2" ]] || wrong "the taint is $taint, not $2"
    echo "   -> the taint is $taint"
}
