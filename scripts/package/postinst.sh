#!/bin/sh
set -e

# AppArmor before version 4 cannot read the profile, and has no need of it.
profile=/etc/apparmor.d/taintfs
if [ "$1" = configure ] && [ -e /etc/apparmor.d/abi/4.0 ]; then
    [ -e "$profile" ] || ln -sf /usr/share/taintfs/taintfs.apparmor "$profile"
    if aa-enabled --quiet 2>/dev/null; then
        apparmor_parser --replace --skip-read-cache "$profile" ||
            echo "taintfs: the AppArmor profile did not load; see 'taintfs doctor'" >&2
    fi
fi
