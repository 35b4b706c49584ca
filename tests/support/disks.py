"""A small real file system, which exists only for the processes that are started inside it."""

import subprocess
from pathlib import Path

import pytest

MOUNT = 'mount -t tmpfs -o size=4m tmpfs "$0" && echo mounted && exec cat'


class SmallDisk:
    def __init__(self, path):
        path.mkdir()
        self.path = path
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, path]
        try:
            self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except FileNotFoundError:
            pytest.skip("needs unshare")
        if not self._holder.stdout.readline():
            self.close()
            pytest.skip("this machine allows no mount namespace")
        self.inside = ["nsenter", "--target", str(self._holder.pid), "--user", "--mount", "--preserve-credentials"]
        self.seen_from_outside = Path(f"/proc/{self._holder.pid}/root{path}")

    def fill(self):
        with pytest.raises(OSError, match="No space"):
            (self.seen_from_outside / "ballast").write_bytes(bytes(8 << 20))

    def free(self):
        (self.seen_from_outside / "ballast").unlink()

    def remount(self, mode):
        subprocess.run([*self.inside, "mount", "-o", f"remount,bind,{mode}", self.path], check=True)

    def close(self):
        self._holder.communicate()
