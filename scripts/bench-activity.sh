#!/usr/bin/env bash
# Measures what the activity record costs: the filesystem benchmark's workloads in a run, under release
# builds with and without it. With --records, times `taintfs report` after a run has read that many files.
#
# Usage: scripts/bench-activity.sh TREE [--rounds N] [--records N]
# The binaries come from $TAINTFS and $TAINTFS_WITHOUT, else they are built.
set -euo pipefail
scripts=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/lib/setup.sh
. "$scripts/lib/setup.sh"

need_basics
need_packages python3 git ripgrep
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT

# provide NAME [BINARY]
provide() {
    local binary=${2:-}
    [[ -n $binary ]] || binary=$(cd "$scripts" && cargo build --locked --release && target_dir)/release/taintfs
    install -D "$binary" "$top/$1/taintfs"
}
# In a directory of its own, so that this build is never taken for the real one.
apart=$(cd "$scripts" && target_dir)/without-record
CARGO_TARGET_DIR=$apart TAINTFS_BUILD_WITHOUT_RECORD=1 provide without "${TAINTFS_WITHOUT:-}"
provide with "${TAINTFS:-}"
/usr/bin/python3 -B "$scripts/bench/activity.py" "$top" "$@"
