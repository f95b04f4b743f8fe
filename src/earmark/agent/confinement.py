"""AppArmor and SELinux, either of which can keep libvirt from running the hook."""

import sys
from pathlib import Path

from earmark.agent.sysfs import Sysfs

# libvirt's profiles let it start any program in these.
_ALLOWED = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_DAEMONS = ("libvirtd", "virtqemud")


def apparmor_advice(root: Path, sysfs: Sysfs) -> list[str]:
    """What to do about each of libvirt's profiles that would not let the hook start this Python."""
    python = Path(sys.executable).resolve()
    if str(python.parent) in _ALLOWED or sysfs.get("module/apparmor/parameters/enabled") != "Y":
        return []
    advice = []
    for profile in (f"usr.sbin.{daemon}" for daemon in _DAEMONS):
        directory = root / "etc/apparmor.d"
        if not (directory / profile).exists() or (directory / "disable" / profile).is_symlink():
            continue
        local = directory / "local" / profile
        lines = local.read_bytes().splitlines() if local.exists() else []
        if not any(bytes(python) in line.partition(b"#")[0] for line in lines):
            advice.append(
                f'Add the line `"{python}" PUx,` to /etc/apparmor.d/local/{profile}, '
                f"and run `apparmor_parser -r /etc/apparmor.d/{profile}`."
            )
    return advice


def selinux_advice(sysfs: Sysfs) -> str | None:
    """The hook calls the server and writes to sysfs, which libvirt's own domain may not."""
    if sysfs.get("fs/selinux/enforce") != "1":
        return None
    # Some policies apply the boolean to libvirt's network daemon alone.
    advice = "start a VM with a claim, and give `audit2allow` any denial that `ausearch -m avc` shows."
    if (sysfs.get("fs/selinux/booleans/virt_hooks_unconfined") or "").startswith("0"):
        first = "Run `restorecon -R /etc/libvirt/hooks` and `setsebool -P virt_hooks_unconfined on`."
        return f"{first} Then {advice}"
    return f"To be sure, {advice}"
