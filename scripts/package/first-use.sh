# shellcheck shell=bash
# What a new user does with the taintfs on PATH, in an empty home.
set -euxo pipefail
HOME=$(mktemp -d)
trap 'cd /; taintfs unmount; rm -rf "$HOME" || { sleep 1; rm -rf "$HOME"; }' EXIT
cd
command -v taintfs
taintfs doctor
taintfs init --provider-level confidential </dev/null

mkdir notes clients
echo secret >clients/acme
sed -i 's|# "~/clients"|"~/clients"|' .config/taintfs/policy.yaml

# A run.
taintfs run -- sh -ec 'echo before >notes/a; cat clients/acme >clients/copy; ! cat clients/acme >>notes/a' </dev/null
[[ $(<notes/a) == before && $(<clients/copy) == secret ]]

# A mount.
taintfs mount notes clients
cat clients/acme
if echo after >>notes/a; then exit 1; fi
taintfs why
taintfs reset --yes
echo reset >>notes/a
taintfs unmount
[[ $(<notes/a) == $'before\nreset' ]]
