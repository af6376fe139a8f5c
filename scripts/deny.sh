#!/usr/bin/env bash
# Checks the dependencies' licences and sources with cargo-deny, which it installs under target/ if need be.
# Usage: scripts/deny.sh [advisories]     advisories fetches a database, so it is not among the defaults
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh

need_packages jq
tools=$(target_dir)/deny
PATH=$PATH:$tools/bin

# Building it takes minutes, so a prebuilt one comes first.
if ! command -v cargo-deny >/dev/null; then
    { command -v micromamba >/dev/null && micromamba create --yes --quiet --prefix "$tools" --channel conda-forge cargo-deny; } ||
        { command -v apt-cache >/dev/null && apt-cache show cargo-deny &>/dev/null && need_packages cargo-deny; } ||
        cargo install --quiet --locked --debug --root "$tools" cargo-deny
fi

cargo-deny --locked check --config scripts/deny.toml licenses sources "$@"
