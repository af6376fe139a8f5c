#!/usr/bin/env bash
# Measures what each gate adds, on loopback. Takes the binary from $TAINTFS, else builds it.
set -euo pipefail
scripts=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/lib/setup.sh
. "$scripts/lib/setup.sh"

need_packages python3 jq
if [[ -z ${TAINTFS:-} ]]; then
    TAINTFS=$(cd "$scripts" && cargo build --locked --release && target_dir)/release/taintfs
fi
PATH=$(dirname "$(realpath "$TAINTFS")"):$PATH

top=$(realpath "$(mktemp -d)")
trap 'cd /; rm -rf --one-file-system "$top"' EXIT
export HOME=$top/home TAINTFS_CONFIG=$top/policy.yaml TAINTFS_STATE_DIR=$top/state TAINTFS_IDLE_SECONDS=0
mkdir "$top/home" "$top/work"
cp "$scripts/bench/gates.py" "$scripts/demo/server.sh" "$top/work"
cd "$top/work"
cat >"$TAINTFS_CONFIG" <<'POLICY'
filesystem: {default: PUBLIC}
mcp_servers:
  bench: {command: ./work/server.sh, args: [hello], classification: PUBLIC}
web:
  domains:
    classifications: [{pattern: "127.0.0.1", classification: PUBLIC}]
taintfs:
  deliver: {bench: [cat]}
POLICY

/usr/bin/python3 gates.py
