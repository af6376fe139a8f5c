#!/usr/bin/env bash
# Times taintfs against no FUSE and other FUSE mirrors, as an ordinary user, on a copy of a real tree.
#
# Usage: scripts/bench.sh TREE [--rounds N] [--only WORKLOAD,...] [--job NAME DIR COMMAND]... [--chart FILE]
#        scripts/bench.sh --linux [--rounds N]
#        scripts/bench.sh --scaling
# passthrough_hp takes part when it is on PATH. The binary comes from $TAINTFS, else it is built.
set -euo pipefail
scripts=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/lib/setup.sh
. "$scripts/lib/setup.sh"

need_basics
need_packages python3 perl-base git ripgrep bindfs mergerfs bubblewrap util-linux
[[ " $* " != *" --linux "* ]] || need_packages linux-source xz-utils make flex bison bc perl python3-venv
if [[ -z ${TAINTFS:-} ]]; then
    TAINTFS=$(cd "$scripts" && cargo build --locked --release && target_dir)/release/taintfs
fi
PATH=$(dirname "$(realpath "$TAINTFS")"):$PATH

bench=(/usr/bin/python3 -B "$scripts/bench/filesystem.py" "$@")
# It runs as an ordinary user, since root's mounts are not the ones that users get. Debian's mergerfs
# has a mount helper that is not set-user-ID, so fusermount3 stands in for it in this namespace.
# shellcheck disable=SC2016
isolated='[ ! -e /usr/bin/mergerfs-fusermount ] || mount --bind /usr/bin/fusermount3 /usr/bin/mergerfs-fusermount; exec "$@"'
as_root env PATH="$PATH:$scripts" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" \
    unshare --mount sh -ec "$isolated" sh "$scripts/lib/isolate.sh" user "${bench[@]}"
