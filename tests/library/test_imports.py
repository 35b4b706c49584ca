import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import bcid, bcid.active_learning, bcid.heads", ["numpy", "scipy", "mne", "sklearn"]),
        (
            "from bcid.active_learning import *; import bcid.active_learning.watch, bcid.config.plugins,"
            " bcid.heads.softmax_snapshot, bcid.heads.student_t, bcid.heads.mixture_softmax",
            ["mne", "sklearn"],
        ),
    ],
)
def test_heavy_packages_load_only_when_needed(code, absent):
    script = f"{code}\nimport sys; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
