#!/usr/bin/env bash
# Runs the tests on the distribution's kernels and on several filesystems, under QEMU's software emulation.
# The guest has no network, and can only read the host's files.
#
# Usage: scripts/test-kernels.sh [--kernel SERIES]... [--fs FILESYSTEM]... [--cpus N] [--short] [the arguments of scripts/test.sh]
#   --kernel   such as 6.1; by default the oldest and the newest that apt offers, on Debian 12 6.1 and 6.12
#   --fs       ext4, overlayfs, xfs or btrfs; by default all
#   --cpus     the guest's, by default 2; on a busy host 1 is faster
#   --short    only the tests in scripts/kernels/short.txt, and each filesystem on only one of the kernels
#   --test     by default mount, run and mirror
#
#   scripts/test-kernels.sh --kernel 6.1 --fs overlayfs --as user --test mirror append
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh
# shellcheck source=scripts/lib/tests.sh
. scripts/lib/tests.sh
# shellcheck source=scripts/kernels/unpack.sh
. scripts/kernels/unpack.sh

kernels=() filesystems=() cpus=2 short=() rest=()
while (($#)); do
    case $1 in
    --kernel)
        [[ ${2:-} =~ ^[0-9]+\.[0-9]+$ ]] || die "--kernel takes a series, such as 6.1"
        kernels+=("$2")
        shift
        ;;
    --fs)
        [[ ${2:-} =~ ^(ext4|overlayfs|xfs|btrfs)$ ]] || die "--fs takes ext4, overlayfs, xfs or btrfs"
        filesystems+=("$2")
        shift
        ;;
    --cpus)
        cpus=${2:?--cpus takes a number}
        shift
        ;;
    --short) mapfile -t short <scripts/kernels/short.txt ;;
    *) rest+=("$1") ;;
    esac
    shift
done
parse_test_arguments "${rest[@]}" "${short[@]}"
((${#filesystems[@]})) || filesystems=(overlayfs ext4 xfs btrfs)
[[ " ${build[*]} " == *" --test "* ]] || build+=(--test mount --test run --test mirror)

[[ $(uname -m) == x86_64 ]] || die "the guest runs the host's programs, so the host must be x86-64"
need_basics
need_packages btrfs-progs cpio e2fsprogs kmod xfsprogs zstd
cache=$(target_dir)/kernels
mkdir -p "$cache/logs"
exec 9>"$cache/lock"
flock 9
need_emulator
((${#kernels[@]})) || choose_kernels
for kernel in "${kernels[@]}"; do need_kernel "$kernel"; done
commit=$(git describe --always --dirty 2>/dev/null || echo unknown)
build_tests "${build[@]}"
for name in "${short[@]}"; do
    [[ $(for program in "${programs[@]}"; do "$program" --list "$name"; done) == *": test"* ]] ||
        die "no test matches '$name' in scripts/kernels/short.txt"
done

# The guests run copies, so that a build in the meantime changes nothing for them.
stage=$cache/stage
rm -rf "$stage"
trap 'rm -rf "$stage"' EXIT
mkdir "$stage"
cp "${programs[@]}" "$stage"
cp "${TAINTFS_TEST_BINARY:-$binary}" "$stage/taintfs"
programs=("${programs[@]/*\//$stage/}")
export TAINTFS_TEST_BINARY=$stage/taintfs
export TAINTFS_TEST_SLOWDOWN=${TAINTFS_TEST_SLOWDOWN:-20} RUST_TEST_THREADS=${RUST_TEST_THREADS:-2}
collect_variables
{
    printf 'cd %q\n' "$PWD"
    declare -p programs users variables harness
    cat scripts/kernels/guest.sh
} >"$stage/job"

# prepare KERNEL FILESYSTEM: makes the guest's disk and initramfs.
prepare() {
    local format=${2/overlayfs/ext4} root=$stage/initramfs module
    rm -rf "$root" "$stage/disk"
    truncate --size 8G "$stage/disk"
    PATH=$PATH:/usr/sbin:/sbin "mkfs.$format" -q "$stage/disk"

    mkdir -p "$root/bin" "$root/modules"
    cp "$(find "$cache/tools" -type f -path '*/bin/busybox')" "$root/bin"
    cp scripts/kernels/init "$root"
    cp "$cache/$1"/base/* "$root/modules"
    for module in "$cache/$1/$format"/*.ko; do
        [[ ! -f $module ]] || cp "$module" "$root/modules/late-${module##*/}"
    done
    echo "$2" >"$root/filesystem"
    echo "$stage/job" >"$root/job"
    printf '%s\n' "$PWD" "$stage" "$RUSTUP_HOME" "${CARGO_HOME:-$HOME/.cargo}" >"$root/needed"
    (cd "$root" && find . | cpio --quiet --create --format newc --owner 0:0) >"$stage/initramfs.cpio"
}

# boot KERNEL. The guest does without mitigations and random addresses, which make emulation several times slower.
boot() {
    local tools=$cache/tools libraries=$cache/tools/usr/lib/x86_64-linux-gnu
    PATH=$tools/usr/bin:$PATH LD_LIBRARY_PATH=$libraries:$tools/lib/x86_64-linux-gnu QEMU_MODULE_DIR=$libraries/qemu \
        timeout --foreground "${TAINTFS_TEST_GUEST_SECONDS:-7200}" nice -n 5 qemu-system-x86_64 \
        -L "$tools/usr/share/qemu" -L "$tools/usr/share/seabios" \
        -nodefaults -no-user-config -no-reboot -display none -nic none -serial stdio \
        -accel tcg -cpu Nehalem -smp "$cpus" -m 2G \
        -kernel "$cache/$1/image" -initrd "$stage/initramfs.cpio" \
        -append "console=ttyS0 quiet panic=-1 mitigations=off norandmaps no_timer_check tsc=reliable nowatchdog init_on_alloc=0 cryptomgr.notests" \
        -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
        -drive "file=${stage//,/,,}/disk,format=raw,if=virtio,cache=unsafe" </dev/null
}

# Prints the numbers of passes and failures in a log. A failed test may quote a result before its program's own.
count() {
    awk '/^== / { area++ }
        /^test result:/ { passed[area] = $4; failed[area] = $6 }
        END { for (area in passed) { p += passed[area]; f += failed[area] }; print p + 0, f + 0 }' "$1"
}

summary=() status=0
for k in "${!kernels[@]}"; do
    for f in "${!filesystems[@]}"; do
        ((${#short[@]} == 0 || f % ${#kernels[@]} == k)) || continue
        kernel=${kernels[k]} filesystem=${filesystems[f]}
        log=$cache/logs/$kernel-$filesystem.log start=$SECONDS
        prepare "$kernel" "$filesystem"
        boot "$kernel" | tee "$log" || true
        read -r passes failures < <(count "$log")
        verdict=ok
        # A filter that matches no test is a mistake.
        if ! grep -q '^== guest passed' "$log" || ((passes == 0)); then verdict="FAILED: see $log" status=1; fi
        summary+=("$(printf '%-5s %-10s %4d passed %3d failed %5d s  %s' \
            "$kernel" "$filesystem" "$passes" "$failures" $((SECONDS - start)) "$verdict")")
    done
done
printf '%s\n' "" "Commit $commit, as ${users[*]}:" "${summary[@]}"
exit "$status"
