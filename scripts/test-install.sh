#!/usr/bin/env bash
# Installs the last commit with `cargo install --git`, and the working tree from the Debian package. With each,
# an ordinary user then does the main job. The package goes into an overlay, so the machine stays as it is.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh

need_basics
need_packages git util-linux
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

package=$(scripts/package.sh)
# Otherwise cargo would take the executable that it has just built from the working tree.
cargo clean --release --package taintfs
cargo install --locked --target-dir "$(target_dir)" --root "$work" --git "file://$PWD"

as_root env PATH="$work/bin:/usr/sbin:/usr/bin" unshare --mount scripts/lib/isolate.sh user bash <scripts/package/first-use.sh
as_root env PATH=/usr/sbin:/usr/bin unshare --mount scripts/package/in-overlay.sh "$package"
