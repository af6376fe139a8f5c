#!/usr/bin/env bash
# Tries the gates with the official MCP client and filesystem server, and with Codex and Claude Code,
# held changes with husky, registries with each package manager, and a working day in `taintfs enter` with both agents.
# They are installed under target/. Needs Node.js 18 or later.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh

need_basics
need_packages python3-venv
command -v npm >/dev/null || need_packages nodejs npm

tools=$(realpath -m "$(target_dir)/interop")
[[ -x $tools/venv/bin/pip ]] || /usr/bin/python3 -m venv "$tools/venv"
"$tools/venv/bin/pip" install --quiet --disable-pip-version-check mcp==2.4.1 uv==0.14.0
npm install --prefix "$tools" --silent --no-audit --no-fund --ignore-scripts \
    @modelcontextprotocol/server-filesystem@2026.8.31 @openai/codex@0.177.4 @anthropic-ai/claude-code@2.1.358 \
    @google/gemini-cli@0.72.0 husky@9.1.7 pnpm@10.34.11 yarn@1.22.22 @yarnpkg/cli-dist@4.19.0 bun@1.5.0
ln -sfn "$(rustc --print sysroot)/bin" "$tools/rust"
# Debian's Maven is older than 3.9, which has another HTTP client.
need_packages default-jre-headless
if ! command -v micromamba >/dev/null; then
    need_packages golang-go maven gradle
elif [[ ! -x $tools/conda/bin/mvn ]]; then
    micromamba create --yes --quiet --no-deps --prefix "$tools/conda" --channel conda-forge go maven=3.9 gradle
fi

TAINTFS_TEST_INTEROP=$tools scripts/test.sh --as root --test gates --test held --ignored "$@"
TAINTFS_TEST_INTEROP=$tools scripts/test.sh --as user --test enter --ignored "$@"
