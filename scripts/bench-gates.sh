#!/usr/bin/env bash
# Measures what each gate adds, on loopback. Takes the binary from $TAINTFS, else builds it.
set -euo pipefail
scripts=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/lib/setup.sh
. "$scripts/lib/setup.sh"

need_packages python3 jq openssl
if [[ -z ${TAINTFS:-} ]]; then
    TAINTFS=$(cd "$scripts" && cargo build --locked --release && target_dir)/release/taintfs
fi
PATH=$(dirname "$(realpath "$TAINTFS")"):$PATH

top=$(realpath "$(mktemp -d)")
trap 'cd /; remove_tree "$top"' EXIT
export HOME=$top/home TAINTFS_CONFIG=$top/policy.yaml TAINTFS_STATE_DIR=$top/state TAINTFS_IDLE_SECONDS=0
mkdir "$top/home" "$top/work"
cp "$scripts/bench/gates.py" "$scripts/demo/server.sh" "$top/work"
cd "$top/work"
cat >"$TAINTFS_CONFIG" <<'POLICY'
filesystem: {default: PUBLIC}
mcp_servers:
  bench: {command: ./work/server.sh, args: [hello], classification: INTERNAL}
web:
  domains:
    classifications: [{pattern: "127.0.0.1", classification: INTERNAL}]
channels:
  bench: {classification: INTERNAL}
taintfs:
  deliver: {bench: [cat]}
POLICY

certify() { openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj "/CN=$1" -keyout "$1.key" -out "$1.pem" "${@:2}" 2>/dev/null; }
certify authority
certify host -CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost
SSL_CERT_FILE=$PWD/authority.pem BENCH_KEY=sk-bench-0123456789abcdef /usr/bin/python3 gates.py
