"""The account that the system service runs as, and its folders."""

import os
import pwd
import shlex
import subprocess
import sys
from pathlib import Path

from bcid.errors import BcidError

assert sys.platform == "linux"


def default_account(state: Path) -> str:
    """Installing again, as after a move of the environment, leaves the profiles with their owner."""
    candidates = (state.owner() if state.is_dir() else None, os.environ.get("SUDO_USER"))
    return next((name for name in candidates if name and name != "root"), "bcid")


def prepare_system(account: str, configs: Path, state: Path) -> None:
    if os.geteuid():
        command = shlex.join(["sudo", sys.executable, "-m", "bcid", "install-service"])
        raise BcidError(f"the system service needs root: run `{command}`, or add --user")
    if account == "bcid":
        line = f'u bcid - "bcid daemon" {state}'
        if subprocess.run(["systemd-sysusers", "--inline", line], check=False).returncode:
            raise BcidError("the account `bcid` could not be made; name another with --account")
    try:
        owner = pwd.getpwnam(account)
    except KeyError:
        raise BcidError(f"there is no account {account!r}") from None
    for folder, mode in ((configs, 0o755), (state, 0o700)):
        folder.mkdir(mode, exist_ok=True)
        for path in (folder, *folder.rglob("*")):
            os.chown(path, owner.pw_uid, owner.pw_gid, follow_symlinks=False)
