#!/usr/bin/env bash
# Builds target/package/taintfs_VERSION_ARCH.deb, and prints its path.
# Usage: scripts/package.sh [EXECUTABLE]     without one, it makes a release build
set -euo pipefail
program=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh

need_packages gcc libc6-dev jq dpkg-dev >&2
if [[ ! $program ]]; then
    cargo build --release --locked
    program=$(target_dir)/release/taintfs
fi
version=$("$program" --version)
version=${version#taintfs }
architecture=$(dpkg --print-architecture)

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root share=$work/root/usr/share
doc=$share/doc/taintfs

put() { install -D -m 644 /dev/stdin "$1"; }

# The executable holds its dependencies, so their notices go with it.
notices() {
    local metadata name release dir file
    metadata=$(cargo metadata --locked --format-version 1 --filter-platform "$(rustc --print host-tuple)")
    cargo tree --locked --edges normal,no-proc-macro --prefix none | cut -d ' ' -f 1,2 | sort -u | grep -v '^taintfs ' |
        while read -r name release; do
            jq -r --arg name "$name" --arg version "${release#v}" '.packages[] | select(.name == $name and .version == $version) |
                "\(.manifest_path | rtrimstr("/Cargo.toml"))\n\n======== \(.name) \(.version): \(.license)\n"' <<<"$metadata" | {
                read -r dir
                cat
                for file in "$dir"/{LICEN[CS]E,COPYING,COPYRIGHT,NOTICE}*; do [[ ! -f $file ]] || cat "$file"; done
            }
        done
}

install -D --strip "$program" "$root/usr/bin/taintfs"
put "$root/usr/lib/systemd/user/taintfs.service" <scripts/package/taintfs.service
put "$share/taintfs/taintfs.apparmor" <scripts/package/taintfs.apparmor
"$program" generate completions bash | put "$share/bash-completion/completions/taintfs"
"$program" generate completions zsh | put "$share/zsh/vendor-completions/_taintfs"
"$program" generate completions fish | put "$share/fish/vendor_completions.d/taintfs.fish"
"$program" generate man "$share/man/man1"
put "$doc/changelog" <CHANGELOG.md
cp -r docs "$doc"
[[ ! -f README.md ]] || put "$doc/README.md" <README.md
notices | put "$doc/third-party-licenses"
put "$doc/copyright" <<'END'
Copyright the taintfs contributors.

taintfs is under the Apache License, version 2.0: see /usr/share/common-licenses/Apache-2.0.
The notices of the libraries that it includes are in third-party-licenses.gz.
END
gzip -9n "$share"/man/man1/* "$doc/changelog" "$doc/third-party-licenses"
chmod -R u=rwX,go=rX "$root"

# dpkg-shlibdeps works only in a source package.
put "$work/debian/control" </dev/null
libraries=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/taintfs" 2>/dev/null)
size=$(du -sk --apparent-size "$root" | cut -f 1)
put "$root/DEBIAN/control" <<END
Package: taintfs
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-taintfs contributors} <${DEBEMAIL:-root@localhost}>
Installed-Size: $size
Depends: ${libraries#shlibs:Depends=}, fuse3
Suggests: libsecret-tools
Section: utils
Priority: optional
Description: filesystem that keeps an AI agent from leaking what it has read
 taintfs classifies files, raises a session's taint when it reads them, and
 refuses to let it write to a less protected file, server, channel or host.
END
for script in postinst prerm; do install "scripts/package/$script.sh" "$root/DEBIAN/$script"; done
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) | put "$root/DEBIAN/md5sums"

package=$(target_dir)/package/taintfs_${version}_$architecture.deb
mkdir -p "${package%/*}"
dpkg-deb --root-owner-group --build "$root" "$package" >&2
echo "$package"
