#!/usr/bin/env bash
# Builds taintfs and shows it at work on a sample workspace, checking each outcome.
# It uses a temporary home, policy and state directory, and leaves nothing behind.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts=$PWD/scripts
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh
# shellcheck source=scripts/lib/story.sh
. scripts/lib/story.sh

need_basics
need_packages python3
cargo build --locked
PATH=$(target_dir)/debug:$PATH

top=$(realpath "$(mktemp -d)")
clean_up() {
    cd /
    if grep -qF " $top/work " /proc/self/mountinfo; then taintfs unmount "$top/work"; fi
    remove_tree "$top"
}
trap clean_up EXIT

export HOME=$top/home TAINTFS_CONFIG=$top/policy.yaml TAINTFS_STATE_DIR=$top/state
cd "$top"
mkdir -p home work/{blog,wiki,clients,legal}
echo "Hello, world." >work/blog/post.txt
echo "The team meets on Mondays." >work/wiki/notes.txt
echo "Account 1042 owes 12,000." >work/clients/invoice.txt
echo "Case file." >work/legal/case.txt
cat >policy.yaml <<'POLICY'
filesystem:
  default: INTERNAL
  paths:
    work/blog: PUBLIC
    work/wiki: INTERNAL
    work/clients: CONFIDENTIAL
    work/legal: RESTRICTED
POLICY

# Opened before the mount covers it, so the checks see the real directory.
exec {real}<work
really_has() { grep -qF "$2" "/proc/self/fd/$real/$1" || wrong "the real $1 lacks '$2'"; }
really_lacks() { ! grep -rqF "$2" "/proc/self/fd/$real/$1" || wrong "'$2' reached the real $1"; }

heading "The policy"
allowed "cat policy.yaml"

heading "taintfs mount: a filter over the real directory"
allowed "taintfs mount work"
allowed "cat work/blog/post.txt"
allowed "echo 'A first edit.' >> work/blog/post.txt"
really_has blog/post.txt "A first edit."
taint_is default PUBLIC

heading "Each read raises the taint"
allowed "cat work/wiki/notes.txt"
taint_is default INTERNAL
allowed "cat work/clients/invoice.txt"
taint_is default CONFIDENTIAL

heading "Data flows up, never down"
refused "echo 'Account 1042' >> work/blog/post.txt"
really_lacks blog 1042
allowed "taintfs why"
allowed "echo 'Account 1042' >> work/legal/case.txt"
really_has legal/case.txt 1042

heading "The owner resets the session"
allowed "taintfs reset --yes"
taint_is default PUBLIC
allowed "echo 'A second edit.' >> work/blog/post.txt"
really_has blog/post.txt "A second edit."
allowed "taintfs unmount work"

heading "taintfs run: a whole process tree, with no way round the filter"
cd work
allowed "taintfs run --session agent -- sh -c 'echo A third edit. >> blog/post.txt'"
really_has blog/post.txt "A third edit."
taint_is agent PUBLIC
allowed "taintfs run --session agent -- cp clients/invoice.txt $top/stash"
taint_is agent CONFIDENTIAL
[[ ! -e $top/stash ]] || wrong "the session's scratch file reached the real directory"
echo "   -> that copy is in the session's own temporary directory, not the real one"
refused "taintfs run --session agent -- cp $top/stash blog/leak.txt"
really_lacks blog 1042
allowed "taintfs run --session agent -- cp $top/stash legal/evidence.txt"
really_has legal/evidence.txt 1042
allowed "taintfs reset --yes --session agent"

heading "A ceiling refuses the read instead"
refused "taintfs run --ceiling INTERNAL -- cat clients/invoice.txt"

TAINTFS=$(command -v taintfs) "$scripts/demo/cascade.sh"

heading "Every outcome was as expected."
