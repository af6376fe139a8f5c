#!/usr/bin/env bash
# Breaks each rule in src/decide/monitor on purpose, in a copy of the source, and fails unless a test that needs no
# mount catches every break. One build holds all the mutants, each behind a switch: see scripts/mutants/mutate.rs.
#
# Usage: scripts/mutants.sh [FILE...]     by default every file in src/decide/monitor
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh

need_packages gcc libc6-dev jq
target=$(target_dir)
copy=$target/mutants/crate
(($#)) || mapfile -t files < <(find src/decide/monitor -name '*.rs' ! -name '*tests.rs' ! -path '*/tests/*' | sort)
files+=("$@")

cargo build --quiet --locked --manifest-path scripts/mutants/Cargo.toml --target-dir "$target/mutants/tool"
rm -rf "$copy"
mkdir -p "$copy"
cp -r Cargo.toml Cargo.lock src scripts docs "$copy"
# Under the real package's name, cargo would take one build for the other.
sed -i 's/^name = "taintfs"$/name = "taintfs-mutants"/' "$copy"/Cargo.{toml,lock}
cp -r tests/policy/monitor.rs tests/policy/monitor "$copy/src"
cat scripts/mutants/switch.rs >>"$copy/src/lib.rs"
(cd "$copy" && "$target/mutants/tool/debug/mutate" "${files[@]}") >"$copy/mutants.tsv"

# It shares the compiled dependencies with the real build.
program=$(cargo test --locked --lib --no-run --manifest-path "$copy/Cargo.toml" --target-dir "$target" \
    --message-format json-render-diagnostics 2>"$copy/build.log" | jq -r '.executable // empty') ||
    die "the build failed: see $copy/build.log"

# passes NUMBER. A mutant that loops for ever counts as caught. The property tests are slower than the rest, so they
# come last, and with fewer cases.
passes() {
    local cases
    for cases in 0 200; do
        TAINTFS_MUTANT=$1 RUST_BACKTRACE=0 PROPTEST_CASES=$cases PROPTEST_MAX_SHRINK_ITERS=0 \
            timeout 120 "$program" monitor:: &>"$copy/test.log" </dev/null || return
    done
}

passes none || die "tests fail with nothing broken: see $copy/test.log"
caught=0 equivalent=0 survivors=0
while IFS=$'\t' read -r number file line change; do
    if grep -qFx "$file: $change" scripts/mutants/equivalent.txt; then
        equivalent=$((equivalent + 1))
    elif passes "$number"; then
        echo "$file:$line: $change"
        survivors=$((survivors + 1))
    else
        caught=$((caught + 1))
    fi
done <"$copy/mutants.tsv"
echo "$caught mutants were caught, $equivalent are listed as equivalent, and $survivors survived."
((caught > 0 && survivors == 0))
