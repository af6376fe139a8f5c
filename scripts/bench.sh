#!/usr/bin/env bash
# Times taintfs against no FUSE and other FUSE mirrors, as an ordinary user, on a copy of a real tree.
#
# Usage: scripts/bench.sh TREE [--rounds N] [--only WORKLOAD,...] [--job NAME DIR COMMAND]... [--chart FILE]
#        scripts/bench.sh --scaling
# passthrough_hp takes part when it is on PATH. The binary comes from $TAINTFS, else it is built.
set -euo pipefail
scripts=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/lib/setup.sh
. "$scripts/lib/setup.sh"

need_basics
need_packages python3 git ripgrep bindfs mergerfs bubblewrap util-linux
if [[ -z ${TAINTFS:-} ]]; then
    TAINTFS=$(cd "$scripts" && cargo build --locked --release && target_dir)/release/taintfs
fi
PATH=$(dirname "$(realpath "$TAINTFS")"):$PATH

bench=(/usr/bin/python3 -B "$scripts/bench/filesystem.py" "$@")
((EUID == 0)) || exec "${bench[@]}"
# Root's mounts are not the ones that users get.
export RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
PATH=$PATH:$scripts unshare --mount "$scripts/lib/isolate.sh" user "${bench[@]}"
