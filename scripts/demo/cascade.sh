#!/usr/bin/env bash
# One taint across files, MCP servers and a channel. Takes the binary from $TAINTFS, else from PATH.
set -euo pipefail
scripts=$(realpath "$(dirname "$0")/..")
# shellcheck source=scripts/lib/setup.sh
. "$scripts/lib/setup.sh"
# shellcheck source=scripts/lib/story.sh
. "$scripts/lib/story.sh"
[[ -z ${TAINTFS:-} ]] || PATH=$(dirname "$(realpath "$TAINTFS")"):$PATH

top=$(realpath "$(mktemp -d)")
trap 'cd /; remove_tree "$top"' EXIT
export HOME=$top/home TAINTFS_CONFIG=$top/policy.yaml TAINTFS_STATE_DIR=$top/state TAINTFS_IDLE_SECONDS=0
cd "$top"
mkdir -p home work/wiki
cp "$scripts/demo/server.sh" .
echo "The team meets on Mondays." >work/wiki/notes.txt
jq -cn '{jsonrpc: "2.0", id: 1, method: "tools/call", params: {name: "answer"}}' >call.json
touch webchat.txt
cat >policy.yaml <<'POLICY'
filesystem:
  paths:
    work/wiki: INTERNAL
mcp_servers:
  weather: {command: ./server.sh, args: ["Sunny, 21 degrees"], classification: PUBLIC}
  crm: {command: ./server.sh, args: ["Account 1042 owes 12000"], classification: CONFIDENTIAL}
channels:
  webchat: {classification: PUBLIC}
POLICY
cat >>policy.yaml <<POLICY
taintfs:
  deliver:
    webchat: [sh, -c, "cat >>$top/webchat.txt"]
POLICY

heading "Gates: the same policy classifies MCP servers and channels"
allowed "cat policy.yaml"
cd work
run="taintfs run --session cascade --"

heading "Calling a server raises the taint as a read does"
allowed "$run taintfs mcp weather < ../call.json | grep Sunny"
taint_is cascade PUBLIC
allowed "$run cat wiki/notes.txt"
taint_is cascade INTERNAL
allowed "$run taintfs mcp crm < ../call.json | grep 1042"
taint_is cascade CONFIDENTIAL

heading "The PUBLIC webchat is now closed"
refused "echo 'Account 1042' | $run taintfs send webchat"
[[ ! -s ../webchat.txt ]] || wrong "the post reached the webchat"

heading "After a reset it is open again"
allowed "taintfs reset --yes --session cascade"
allowed "echo 'Good morning.' | $run taintfs send webchat"
[[ $(<../webchat.txt) == "Good morning." ]] || wrong "the post was not delivered"
echo "   -> the webchat has: $(<../webchat.txt)"
