"""Where profiles and units lie, so that the service and the operator's shell agree."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path, user_state_path

UNIT = "bcid@.service"
SYSTEM_UNITS = Path("/etc/systemd/system")
SYSTEM_TMPFILES = Path("/etc/tmpfiles.d/bcid.conf")
SYSTEM_CONFIGS = Path("/etc/bcid")
SYSTEM_STATE = Path("/var/lib/bcid")


def user_units() -> Path:
    return user_config_path("systemd") / "user"


def user_state() -> Path:
    return user_state_path("bcid")


def state_directory(configured: Path | None) -> Path:
    if configured:
        return configured
    if from_systemd := os.environ.get("STATE_DIRECTORY", "").partition(os.pathsep)[0]:
        return Path(from_systemd)
    if SYSTEM_STATE.is_dir() and not (user_units() / UNIT).exists():
        return SYSTEM_STATE
    return user_state()


def give_to_folders_owner(path: Path) -> None:
    """What root makes in the service's folders must be the service's to open."""
    if sys.platform != "win32" and os.geteuid() == 0 and (folder := path.parent.stat()).st_uid:
        with suppress(PermissionError):  # A memory stick has no owners.
            os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)
