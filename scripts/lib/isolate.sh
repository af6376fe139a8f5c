#!/usr/bin/env bash
# Usage: isolate.sh root|user COMMAND...
# Runs COMMAND as root or as an ordinary user. Start it as root in a new mount namespace: all that it
# changes is mounted there, so the machine's accounts, /dev/fuse and permissions stay as they are.
set -euo pipefail

who=$1
shift
[[ $(readlink /proc/self/ns/mnt) != "$(readlink "/proc/$PPID/ns/mnt")" ]] || {
    echo "isolate.sh: start this with 'unshare --mount'" >&2
    exit 1
}

stage=$(mktemp -d)
mount -t tmpfs -o mode=755 tmpfs "$stage"

# The accounts `taintfs-a` and `taintfs-b`, each with a group of its own.
cp /etc/passwd /etc/group "$stage"
id=42000
for name in taintfs-b taintfs-a; do
    id=$((id + 1))
    while getent passwd "$id" >/dev/null || getent group "$id" >/dev/null; do id=$((id + 1)); done
    echo "$name:x:$id:$id::/nonexistent:/bin/sh" >>"$stage/passwd"
    echo "$name:x:$id:" >>"$stage/group"
done
mount --bind "$stage/passwd" /etc/passwd
mount --bind "$stage/group" /etc/group
become=(setpriv --reuid "$id" --regid "$id" --clear-groups)

# The checkout and the toolchain often lie in a home that others cannot enter. Covers each closed
# directory above the given paths with an open one that holds only the entries leading to them.
open_up() {
    local path other dir cover entry
    for path; do
        [[ $path == /* && -d $path ]] || continue
        dir=$path
        until "${become[@]}" test -x "${dir%/*}/"; do dir=${dir%/*}; done
        [[ $dir != "$path" ]] || continue
        cover=$(mktemp -d -p "$stage")
        chmod 755 "$cover"
        for other; do
            [[ $other == "$dir"/* && -d $other ]] || continue
            entry=${other#"$dir"/}
            entry=${entry%%/*}
            [[ -d $cover/$entry ]] || mount --rbind -o X-mount.mkdir "$dir/$entry" "$cover/$entry"
        done
        mount --rbind "$cover" "$dir"
    done
}

if [[ $who == user ]]; then
    mknod -m 666 "$stage/fuse" c 10 229
    mount --bind "$stage/fuse" /dev/fuse
    IFS=: read -ra places <<<"$PWD:${1%/*}:${RUSTUP_HOME:-}:$PATH"
    open_up "${places[@]}"
    cd "$PWD"
    set -- "${become[@]}" env HOME=/nonexistent USER=taintfs-a LOGNAME=taintfs-a "$@"
fi
umount --lazy "$stage"
rmdir "$stage"
umask 022
# A background job inherits ignored signals, which the tests of signals must not.
exec env --default-signal "$@"
