# shellcheck shell=bash
# Sourced after setup.sh by the scripts that build and run the test programs.

# Sets the arrays `users`, `build` and `harness` from the arguments that test.sh documents.
parse_test_arguments() {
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
}

area_of() {
    local name=${1##*/}
    echo "${name%-*}"
}

# build_tests CARGO OPTION...: builds the test programs, installs the packages that they need, and sets the
# array `programs` and the path `binary`.
build_tests() {
    local artifacts program list packages=(util-linux)
    artifacts=$(cargo test --locked --no-run --message-format json-render-diagnostics "$@")
    mapfile -t programs < <(jq -r 'select(.profile.test and .executable) | .executable' <<<"$artifacts")
    # shellcheck disable=SC2034
    binary=$(jq -r 'select(.executable and (.profile.test | not)) | .executable' <<<"$artifacts")

    for program in "${programs[@]}"; do
        # tests/AREA/packages.txt names the Debian packages that the area needs.
        list=tests/$(area_of "$program")/packages.txt
        [[ ! -f $list ]] || mapfile -t -O "${#packages[@]}" packages <"$list"
        # Debian's npm conflicts with a Node.js from elsewhere, which brings its own.
        [[ $(area_of "$program") != run ]] || command -v npm >/dev/null || packages+=(nodejs npm)
    done
    need_packages "${packages[@]}"
    [[ ${programs[*]} != */gates-* && ${programs[*]} != */enter-* ]] || need_sshd
}

# Installing OpenSSH's server would start it, so it is only unpacked, into TAINTFS_TEST_SSHD.
need_sshd() {
    local draft needed
    [[ ! -x /usr/sbin/sshd ]] || return 0
    command -v apt-get >/dev/null || die "the tests of the gates need OpenSSH's /usr/sbin/sshd"
    TAINTFS_TEST_SSHD=$(target_dir)/sshd
    [[ -d $TAINTFS_TEST_SSHD ]] || as_root apt-get update -qq
    mapfile -t needed < <(apt-cache depends --important openssh-server | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
    need_packages "${needed[@]}"
    [[ ! -d $TAINTFS_TEST_SSHD ]] || return 0
    draft=$(mktemp -d)
    chmod 755 "$draft"
    (cd "$draft" && apt-get download -qq openssh-server && dpkg -x ./*.deb tree)
    mv "$draft/tree" "$TAINTFS_TEST_SSHD"
    rm -r "$draft"
}

# Sets the array `variables` to the environment that the tests get.
collect_variables() {
    local name
    export RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
    variables=("PATH=$PATH:/usr/sbin:/sbin")
    for name in "${!TAINTFS_TEST_@}" "${!RUST@}"; do variables+=("$name=${!name}"); done
}

# run_tests HARNESS OPTION...: runs each of `programs` as each of `users`, with `variables`.
run_tests() {
    local who program area failed=()
    for who in "${users[@]}"; do
        for program in "${programs[@]}"; do
            area=$(area_of "$program")
            echo "== $area, as $who"
            # Runs in the tests inherit these streams. A file would be judged, and a terminal taken over.
            as_root env "${variables[@]}" unshare --mount scripts/lib/isolate.sh "$who" "$program" "$@" </dev/null 2>&1 | cat ||
                failed+=("$area as $who;")
        done
    done
    ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
}
