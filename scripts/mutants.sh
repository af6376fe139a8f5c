#!/usr/bin/env bash
# Breaks src/decide/monitor on purpose, one rule at a time, in a copy of the source, and confirms that the
# tests on real mounts catch each break.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh

# A name, text that occurs once in src/decide/monitor/mod.rs, and what replaces it.
mutants=(
    "a write may go one level down" 'self.taint > level' 'self.taint as u8 > level as u8 + 1'
    "a write at the taint is refused" 'self.taint > level' 'self.taint >= level && level > Level::Public || self.taint > level'
    "an INTERNAL read does not raise" 'level > self.taint' 'level > self.taint.max(Level::Internal)'
    "a read ignores the ceiling" 'if level > self.ceiling' 'if false'
    "finding a name reads nothing" 'if no_news ||' 'if true || no_news ||'
    "reading a symlink reads nothing" '.followed_link { Ok(()) }' '.followed_link || true { Ok(()) }'
    "a name is no write to its directory" 'self.flows_to(&dir)' 'Ok(())'
    "a rename may move down" 'to.class.level < from.class.level' 'false'
    "a rename ignores descendants" '[self.policy.rule_paths_below(from), self.policy.rule_paths_below(to)].concat()' 'Vec::new()'
    "a link may join two levels" 'old == new ||' 'true ||'
    "a reset frees old descriptors" 'self.pre_reset_taint > object.class.level' 'false'
    "unknown names are ignored" 'if place.upper || self.subject' 'if true || self.subject'
    "the policy can be changed" 'Guard::Frozen | Guard::Hidden' 'Guard::Hidden'
)

need_basics
copy=$(target_dir)/mutants
mkdir -p "$copy"
rm -rf "$copy/src"
cp -r Cargo.toml Cargo.lock src scripts "$copy"
original=$(<src/decide/monitor/mod.rs)

build() {
    echo "$1" >"$copy/src/decide/monitor/mod.rs"
    cargo build --locked --manifest-path "$copy/Cargo.toml" --target-dir "$copy/target" 2>"$copy/build.log" ||
        die "the build failed: see $copy/build.log"
}

# Prints how many tests fail in one area.
failures() {
    TAINTFS_TEST_BINARY=$copy/target/debug/taintfs \
        scripts/test.sh --as root --test "$1" >"$copy/$1.log" 2>&1 || true
    grep -oP '^test result: .* \K\d+(?= failed)' "$copy/$1.log" || die "the tests did not finish: see $copy/$1.log"
}

build "$original"
[[ $(failures mount) == 0 && $(failures model) == 0 ]] || die "tests fail with nothing broken: see $copy/*.log"

survivors=0
printf '%-40s %s\n' "Break" "Failing tests (mount, model)"
set -- "${mutants[@]}"
while (($#)); do
    [[ $(grep -cF "$2" src/decide/monitor/mod.rs) == 1 ]] || die "'$2' no longer occurs exactly once: update this script"
    build "${original/"$2"/"$3"}"
    mount=$(failures mount)
    model=$(failures model)
    printf '%-40s %s, %s\n' "$1" "$mount" "$model"
    ((mount + model)) || survivors=$((survivors + 1))
    shift 3
done
((survivors == 0)) || die "$survivors breaks were not caught"
