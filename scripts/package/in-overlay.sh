#!/usr/bin/env bash
# Usage, as root: unshare --mount in-overlay.sh PACKAGE
# Installs the package, uses it as an ordinary user, and removes it.
set -euo pipefail
here=$(dirname "$0")
[[ $(readlink /proc/self/ns/mnt) != "$(readlink "/proc/$PPID/ns/mnt")" ]] || {
    echo "in-overlay.sh: start this with 'unshare --mount'" >&2
    exit 1
}

layers=$(mktemp -d)
mount -t tmpfs tmpfs "$layers"
for dir in /usr /etc /var; do
    mkdir -p "$layers$dir"/{upper,work}
    mount -t overlay -o "lowerdir=$dir,upperdir=$layers$dir/upper,workdir=$layers$dir/work" overlay "$dir"
done
umount --lazy "$layers"
rmdir "$layers"
# As on a machine with AppArmor 4, but with nothing loaded into this kernel.
mkdir -p /etc/apparmor.d/abi
touch /etc/apparmor.d/abi/4.0
ln -sf /usr/bin/false /usr/bin/aa-enabled

dpkg --install "$1"
grep -q userns /etc/apparmor.d/taintfs
unshare --mount "$here/../lib/isolate.sh" user bash <"$here/first-use.sh"
dpkg --purge taintfs
[[ ! -L /etc/apparmor.d/taintfs && ! -e /usr/bin/taintfs ]]
