# shellcheck shell=bash
# Sourced by the scripts that must work on a fresh Debian or Ubuntu machine.

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "'$1' needs root: install sudo, or run this as root"
        sudo -- "$@"
    fi
}

# Installs those of the named packages that are missing.
need_packages() {
    local package missing=()
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu. Assuming that you have the equivalents of: $*" >&2
        return
    fi
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# What building and mounting need.
need_basics() {
    command -v cargo >/dev/null || die "cargo is not on PATH: install Rust from https://rustup.rs"
    need_packages gcc libc6-dev fuse3 jq
    [[ -c /dev/fuse ]] || die "/dev/fuse is missing: run 'sudo modprobe fuse', or give the container '--device /dev/fuse'"
}

# A session's server may still be writing its record when its last command has returned.
remove_tree() {
    rm -rf --one-file-system "$1" 2>/dev/null || { sleep 1 && rm -rf --one-file-system "$1"; }
}

target_dir() {
    cargo metadata --format-version 1 --no-deps | jq -r .target_directory
}
