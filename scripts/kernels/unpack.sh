# shellcheck shell=bash
# Sourced by test-kernels.sh. QEMU and the kernels come from the machine's own apt sources. They are unpacked below
# `$cache` and not installed, so the boot loader and any other QEMU stay as they are.
# shellcheck disable=SC2154

update_lists() {
    [[ ${lists_updated:-} ]] || as_root apt-get update -qq
    lists_updated=yes
}

# unpack DIR PACKAGE...
unpack() {
    local dir=$1 package
    shift
    rm -rf "$dir"
    mkdir -p "$dir/packages"
    (cd "$dir/packages" && apt-get download -qq -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)" "$@")
    for package in "$dir"/packages/*.deb; do dpkg-deb --extract "$package" "$dir"; done
    rm -r "$dir/packages"
}

# Unpacks QEMU, the libraries that it needs and the machine lacks, and a static BusyBox.
need_emulator() {
    [[ ! -d $cache/tools ]] || return 0
    update_lists
    local missing
    mapfile -t missing < <(apt-get install --simulate --no-install-recommends qemu-system-x86 | awk '/^Inst/ { print $2 }')
    unpack "$cache/new" busybox-static "${missing[@]}"
    mv "$cache/new" "$cache/tools"
}

# Prints the releases of the kernels for PCs that Debian or Ubuntu offers, oldest first.
offered_releases() {
    apt-cache pkgnames linux-image- | grep -P '^linux-image-\d[\d.]+(-\d+|\+deb[\d+]+)-(amd64|generic)$' | cut -d- -f3- | sort -V
}

# Sets the array `kernels` to the oldest and the newest series on offer, such as 6.1 and 6.12.
choose_kernels() {
    update_lists
    mapfile -t kernels < <(offered_releases | cut -d. -f1,2 | sed -n '1p;$p' | uniq)
    ((${#kernels[@]})) || die "apt offers no kernel for x86-64"
}

# add_module DIR NAME: copies a module from $cache/new to DIR after those that it depends on, numbered in that
# order. A module that is built in has no file.
add_module() {
    local dir=$1 name=${2//-/_} file dependency
    file=$(find "$cache/new" -name "${name//_/[-_]}.ko*" -print -quit)
    [[ $file && -z $(find "$dir" -name "??-$name.ko") ]] || return 0
    for dependency in $(PATH=$PATH:/usr/sbin:/sbin modinfo --field depends "$file" | tr , ' '); do
        add_module "$dir" "$dependency"
    done
    # zstdcat reads each format in which modules are packed, and passes a plain one through.
    zstdcat --force "$file" >"$cache/new/module"
    mv "$cache/new/module" "$dir/$(printf %02d "$(find "$dir" -type f | wc -l)")-$name.ko"
}

# need_kernel SERIES: keeps the latest release's image and the few modules that the guest needs in $cache/SERIES.
need_kernel() {
    [[ ! -d $cache/$1 ]] || return 0
    update_lists
    local release packages set name
    release=$(offered_releases | grep "^${1//./\\.}\\." | tail -n 1) ||
        die "apt offers no Linux $1. It has: $(offered_releases | cut -d. -f1,2 | uniq | xargs)"
    # Ubuntu packs the modules apart.
    mapfile -t packages < <(apt-cache pkgnames linux- | grep -Px "linux-(image|modules|modules-extra)-\\Q$release\\E")
    unpack "$cache/new" "${packages[@]}"
    mkdir -p "$cache/new/kept"/{base,ext4,xfs,btrfs}
    mv "$cache/new/boot/vmlinuz-$release" "$cache/new/kept/image"
    for name in virtio_pci virtio_blk 9pnet_virtio 9p overlay fuse crc32c_generic; do
        add_module "$cache/new/kept/base" "$name"
    done
    for set in ext4 xfs btrfs; do add_module "$cache/new/kept/$set" "$set"; done
    mv "$cache/new/kept" "$cache/$1"
    rm -r "$cache/new"
}
