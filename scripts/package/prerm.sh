#!/bin/sh
set -e

# Mounts stay: removing one would uncover the real files.
profile=/etc/apparmor.d/taintfs
if [ "$1" = remove ] && [ "$(readlink "$profile")" = /usr/share/taintfs/taintfs.apparmor ]; then
    if aa-enabled --quiet 2>/dev/null; then apparmor_parser --remove "$profile" || true; fi
    rm "$profile"
fi
