from importlib.util import find_spec

import pytest

collect_ignore = [] if find_spec("pygame") else ["test_sessions.py", "test_stimuli.py"]


@pytest.fixture(scope="session")
def display_name():
    from support.screen import virtual_screen

    with virtual_screen() as name:
        yield name


@pytest.fixture
def user(display_name, monkeypatch):
    from support.screen import User

    monkeypatch.setenv("DISPLAY", display_name)
    monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
    monkeypatch.setenv("SDL_FRAMEBUFFER_ACCELERATION", "0")  # OpenGL without a graphics card is slow.
    return User(monkeypatch)
