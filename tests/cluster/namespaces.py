"""Machines made of Linux namespaces: each has its own network, host name, processes and /dev/shm."""

import subprocess

UNSHARE = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]

# Names are looked up in files alone, and only loopback is up. The first process collects orphans, as init does.
_BOOT = """
set -e
hostname "$0"
mount -t tmpfs tmpfs /dev/shm
printf 'passwd: files\\ngroup: files\\nhosts: files\\n' > /dev/shm/nsswitch.conf
printf '127.0.0.1 localhost %s\\n' "$0" > /dev/shm/hosts
: > /dev/shm/resolv.conf
for name in nsswitch.conf hosts resolv.conf; do mount --bind /dev/shm/$name /etc/$name; done
ip link set lo up
export RAY_TMPDIR=/dev/shm
"$@"
"""


def on_new_machine(name, command):
    return [*UNSHARE, "bash", "-c", _BOOT, name, *map(str, command)]


def why_not():
    """None where such machines can be made and linked."""
    probe = on_new_machine("probe", ["ip", "link", "add", "one", "type", "veth", "peer", "name", "other"])
    try:
        return subprocess.run(probe, capture_output=True, text=True, check=True) and None
    except (OSError, subprocess.CalledProcessError) as error:
        return f"network namespaces need root, util-linux and iproute2: {getattr(error, 'stderr', error)}"
