import itertools
import os
import time
from pathlib import Path

import pytest

# Before anything loads liblsl or BLAS. Child processes inherit both.
os.environ.setdefault("LSLAPICFG", str(Path(__file__).with_name("lsl_api.cfg")))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_configure():
    from bcid.io.lsl import configure_lsl
    from bcid.preprocessing.settings import StreamSettings

    # A test that used pylsl first would leave the later ones with liblsl's slow discovery.
    configure_lsl(StreamSettings())


def _factory(make, tmp_path):
    made, numbers = [], itertools.count()

    def create(**settings):
        folder = tmp_path / f"{make.__name__}{next(numbers)}"
        folder.mkdir()
        made.append(make(folder, **settings))
        return made[-1]

    yield create
    for each in made:
        each.close()


@pytest.fixture
def lab(tmp_path):
    from support.lab import Lab

    yield from _factory(Lab, tmp_path)


@pytest.fixture
def daemon(tmp_path):
    from support.live import Daemon

    yield from _factory(Daemon, tmp_path)


@pytest.fixture
def let_pass(monkeypatch):
    """Lets minutes pass as for a computer that sleeps, and then has each given lab look at the time."""
    name = "clock_gettime" if hasattr(time, "clock_gettime") else "monotonic"
    real, seconds = getattr(time, name), [0.0]
    monkeypatch.setattr(time, name, lambda *clock: real(*clock) + seconds[0])

    def let(minutes, *labs):
        seconds[0] += 60 * minutes
        for it in labs:
            it.wait(0)

    return let


@pytest.fixture(autouse=True)
def _own_state_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "default-state"))
