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
# shellcheck source=scripts/lib/tests.sh
. scripts/lib/tests.sh

parse_test_arguments "$@"
need_basics
build_tests "${build[@]}"

if [[ ${programs[*]} == */conformance-* ]]; then
    tools=${TAINTFS_TEST_TOOLS:-$(target_dir)/tools}
    PATH=$tools/bin:$PATH
    CARGO_PROFILE_RELEASE_OPT_LEVEL=${TAINTFS_TEST_TOOLS_OPT:-0} \
        cargo install --quiet --locked --root "$tools" pjdfstest@0.2.2 fsx@0.3.2
fi

# Most tests spend their time waiting for other processes.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(nproc) * 2))}
collect_variables
run_tests "${harness[@]}"
