# shellcheck shell=bash
# The end of the job that the guest runs as its first process, in the checkout. The job's start sets the variables.
# shellcheck disable=SC2154

# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh
# shellcheck source=scripts/lib/tests.sh
. scripts/lib/tests.sh

export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
# These are systemd's limits. The kernel's own are lower than any distribution's.
ulimit -Sn 1024
ulimit -Hn 524288
stty -onlcr

echo "== Linux $(uname -r), /tmp on $(findmnt --noheadings --output FSTYPE /tmp)"
set -o pipefail
(run_tests "${harness[@]}") && echo "== guest passed"
# This waits until the console has sent everything.
stty onlcr
echo o >/proc/sysrq-trigger
read -r _
