#!/usr/bin/env bash
# Runs the conformance, model, fault and scale tests at full size on a release build, and prints the
# figures in docs/reliability.md. It needs about 1 GB and a million inodes in /tmp.
#
# Usage: scripts/soak.sh [FILTER...]
set -euo pipefail
cd "$(dirname "$0")/.."

export TAINTFS_TEST_FSX=1000000 TAINTFS_TEST_KILLS=200 TAINTFS_TEST_FILES=1000000 TAINTFS_TEST_ENTRIES=200000
export TAINTFS_TEST_SESSIONS=100 TAINTFS_TEST_REFUSALS=1000000 TAINTFS_TEST_SEEDS=16 TAINTFS_TEST_STEPS=2000
export TAINTFS_TEST_DEADLINE=3600 TAINTFS_TEST_RECORDED_FILES=1000000 RUST_TEST_THREADS=${RUST_TEST_THREADS:-1}

log=$(mktemp)
trap 'rm "$log"' EXIT
status=0
scripts/test.sh --as root --release --test conformance --test model --test faults --test scale \
    --show-output "$@" | tee "$log" || status=$?
echo
sed -n 's/^figure: //p' "$log"
exit "$status"
