#!/bin/bash
# Installs, uses, upgrades and removes the service under a real systemd, in a Debian container with no route out.
#     sudo tests/system/service.sh [FOLDER]
# It tests the last commit. It needs debootstrap, systemd-container, git and pip. FOLDER keeps the Debian tree and the
# wheels for the next run. SUITE and PYTHON_VERSION choose another Debian: trixie and 3.13, for one.
# Run one at a time: two containers would share their control groups.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
suite=${SUITE:-bookworm}
work=$(realpath -m "${1:-/var/tmp/hivegate-service-test}")
base=$work/$suite tree=$work/booted
mkdir -p "$work"

packages=systemd,systemd-sysv,dbus,python3,python3-venv,sudo,iproute2,procps,nmap,mosquitto,mosquitto-clients,git,nftables
if ! grep -qsx $packages "$base.done"; then
    rm -rf "$base"
    debootstrap --variant=minbase --include=$packages "$suite" "$base" >"$work/debootstrap.log"
    echo $packages >"$base.done"
fi
rm -rf "$tree"
cp -a "$base" "$tree"
git clone --quiet --no-hardlinks "$root" "$tree/srv/hivegate"
"${PYTHON:-python3}" -m pip download --quiet --only-binary=:all: --python-version "${PYTHON_VERSION:-3.11}" \
    -c "$tree/srv/hivegate/constraints.txt" -d "$work/wheels" "$tree/srv/hivegate" hatchling editables
cp -al "$work/wheels" "$tree/srv/wheels"

cp "$here/service-steps.sh" "$tree/srv/steps.sh"
cat >"$tree/etc/systemd/system/steps.service" <<UNIT
[Unit]
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff
[Service]
Type=oneshot
ExecStart=bash /srv/steps.sh
StandardOutput=append:/srv/steps.log
TimeoutStartSec=40min
UNIT
touch "$tree/srv/steps.log"

unshare --mount --net sh -ec 'mount -t tmpfs tmpfs /run; exec "$@"' - \
    systemd-nspawn -D "$tree" --private-network --register=no --keep-unit --link-journal=no --resolv-conf=off \
    --console=pipe -b systemd.wants=steps.service </dev/null >"$work/console.log" 2>&1 &
tail -n +1 --pid=$! -f "$tree/srv/steps.log"
[ -e "$tree/srv/passed" ] || { echo "FAILED. The container's console is in $work/console.log"; exit 1; }
