#!/usr/bin/env bash
# Installs what the tests need, then runs them as root and again as an ordinary user.
#
# Usage: scripts/test.sh [--as root|user] [--release] [--lib] [--test AREA]... [FILTER...] [HARNESS OPTION...]
#   scripts/test.sh --test mount                the tests in tests/mount
#   scripts/test.sh --as user --test mirror locks --nocapture
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh

users=(root user) build=() harness=()
while (($#)); do
    case $1 in
    --as)
        [[ ${2:-} == root || ${2:-} == user ]] || die "--as takes 'root' or 'user'"
        users=("$2")
        shift
        ;;
    --test)
        build+=("$1" "${2:?--test takes the name of a directory in tests/}")
        shift
        ;;
    --lib | --release) build+=("$1") ;;
    *) harness+=("$1") ;;
    esac
    shift
done

need_basics

programs=$(cargo test --locked --no-run --message-format json-render-diagnostics "${build[@]}" |
    jq -r 'select(.profile.test and .executable) | .executable')

area_of() {
    local name=${1##*/}
    echo "${name%-*}"
}

# tests/AREA/packages.txt names the Debian packages that the area needs.
packages=(util-linux)
while read -r program; do
    list=tests/$(area_of "$program")/packages.txt
    [[ ! -f $list ]] || mapfile -t -O "${#packages[@]}" packages <"$list"
done <<<"$programs"
# Debian's npm conflicts with a Node.js from elsewhere, which brings its own.
[[ $programs != */run-* ]] || command -v npm >/dev/null || packages+=(nodejs npm)
need_packages "${packages[@]}"

if [[ $programs == */conformance-* ]]; then
    tools=${TAINTFS_TEST_TOOLS:-$(target_dir)/tools}
    PATH=$tools/bin:$PATH
    CARGO_PROFILE_RELEASE_OPT_LEVEL=${TAINTFS_TEST_TOOLS_OPT:-0} \
        cargo install --quiet --locked --root "$tools" pjdfstest@0.2.2 fsx@0.3.2
fi

# Most tests spend their time waiting for other processes.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(nproc) * 2))}
export RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
variables=("PATH=$PATH:/usr/sbin:/sbin")
for name in "${!TAINTFS_TEST_@}" "${!RUST@}"; do variables+=("$name=${!name}"); done

failed=()
for who in "${users[@]}"; do
    while read -r program; do
        area=$(area_of "$program")
        echo "== $area, as $who"
        as_root env "${variables[@]}" unshare --mount scripts/lib/isolate.sh "$who" "$program" "${harness[@]}" </dev/null ||
            failed+=("$area as $who;")
    done <<<"$programs"
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
