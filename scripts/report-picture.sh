#!/usr/bin/env bash
# Makes docs/report.png: plays a short session in a temporary home, and has Chromium draw its report.
#
# Usage: scripts/report-picture.sh [PAGE]     PAGE keeps a copy of the HTML
# The binary comes from $TAINTFS, else it is built.
set -euo pipefail
scripts=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/lib/setup.sh
. "$scripts/lib/setup.sh"

need_basics
need_packages python3 jq curl git chromium fonts-inter fonts-dejavu-core pngquant
if [[ -z ${TAINTFS:-} ]]; then
    TAINTFS=$(cd "$scripts" && cargo build --locked && target_dir)/debug/taintfs
fi
PATH=$(dirname "$(realpath "$TAINTFS")"):/usr/bin:/bin

top=$(realpath "$(mktemp -d)")
page=$(realpath "${1:-$top/report.html}")
trap 'kill "${web:-}" || true; cd /; rm -rf --one-file-system "$top"' EXIT
export HOME=$top/home TAINTFS_CONFIG=$top/policy.yaml TAINTFS_STATE_DIR=$top/state TAINTFS_IDLE_SECONDS=0 TZ=UTC
mkdir -p "$top/site" "$HOME"/{oss/parser/src,handbook,clients/globex} "$HOME"/clients/acme/billing/{src,tests,node_modules}
cp "$scripts/demo/server.sh" "$top"
cd "$HOME"
seq 40000 >"$top/site/index.html"
touch oss/parser/{README.md,src/{lexer,parser,errors}.ts} handbook/{style,releases}.md clients/globex/contract.md
touch clients/acme/billing/{package.json,src/{invoice,tax,ledger,export}.ts,tests/{invoice,tax}.test.ts}
for module in clients/acme/billing/node_modules/module{1..60}; do
    mkdir "$module"
    touch "$module"/{1..40}.js
done
git init -q clients/acme/billing

exec {banner}< <(exec python3 -u -m http.server --bind 127.0.0.1 --directory "$top/site" 0 2>/dev/null)
web=$!
read -r _ _ _ _ _ port _ <&"$banner"
cat >"$TAINTFS_CONFIG" <<POLICY
filesystem:
  default: INTERNAL
  paths: {"~/oss": PUBLIC, "~/clients": CONFIDENTIAL}
mcp_servers:
  tracker: {command: ./server.sh, args: ["Round the tax on each line."], classification: INTERNAL}
channels:
  release-notes: {classification: PUBLIC}
  acme-team: {classification: CONFIDENTIAL}
taintfs:
  compartments: ["~/clients/*"]
  shared: ["channel:acme-team"]
  hosts: {"localhost:$port": {level: CONFIDENTIAL, kind: read}}
  deliver: {release-notes: [cat], acme-team: [cat]}
POLICY

# agent DIR SCRIPT
agent() {
    (cd "$1" && taintfs run --session billing -- sh -ec "$2" </dev/null >/dev/null {banner}<&-)
    sleep 2
}
call='{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"answer","arguments":{"issue":1042}}}'
fetch="curl -sf --noproxy '' http://localhost:$port/"
agent oss/parser 'cat README.md src/*'
agent oss/parser 'echo fixed >>src/lexer.ts; echo "The lexer accepts tabs." | taintfs send release-notes'
agent oss/parser 'cat src/lexer.ts; echo tabs >src/tabs.ts'
agent handbook 'cat style.md'
agent handbook "cat releases.md; echo '$call' | taintfs mcp tracker"
agent handbook '! echo note >>~/oss/parser/README.md'
agent clients/acme/billing "cat package.json src/*; $fetch"
agent clients/acme/billing 'cat tests/* node_modules/*/*'
agent clients/acme/billing "echo rounded | tee -a src/tax.ts tests/tax.test.ts src/rounding.ts; $fetch"
agent clients/acme/billing '! cp src/tax.ts ~/oss/parser; ! taintfs send release-notes <src/tax.ts'
agent clients/acme/billing 'rm src/export.ts; echo "npm test" >.git/hooks/pre-commit; ! cp src/tax.ts ../../globex'
agent clients/acme/billing 'echo "The tax is now rounded on each line." | taintfs send acme-team'

taintfs report --session billing
taintfs report --session billing --html "$page"
# Chromium's own sandbox refuses root, and the page has no script.
chromium --headless --no-sandbox --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' \
    --hide-scrollbars --window-size=976,966 --force-device-scale-factor=1.5 \
    --screenshot="$top/report.png" "file://$page" 2>/dev/null
pngquant --force --strip --nofs --output "$scripts/../docs/report.png" 128 "$top/report.png"
