import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT
from support.rooms import running_room

pytest.importorskip("pygame", reason="needs the examples extra")


def play(folder, keys, app, *options):
    command = [sys.executable, Path(__file__).with_name("play.py"), keys, folder, ROOT / "examples" / app, *options]
    offscreen = {"SDL_VIDEODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    return subprocess.run(command, env=os.environ | offscreen, capture_output=True, text=True, timeout=150)


def test_the_speller_spells_what_is_typed(tmp_path):
    done = play(tmp_path, "k", "speller.py", "--copy", "B", "--letters", "1")
    assert done.returncode == 0 and done.stdout.startswith("K after"), done.stdout + done.stderr
    assert "refused" not in done.stderr


def test_the_feedback_task_follows_the_arrow_keys(tmp_path):
    done = play(tmp_path, "left", "feedback.py", "--trials", "1")
    assert done.returncode == 0 and "meant left. Decoded" in done.stdout, done.stdout + done.stderr
    assert "refused" not in done.stderr


def test_the_apps_use_a_real_daemon_if_it_fits(tmp_path):
    with running_room(tmp_path, curve=True) as (client, words):
        names = ("--commands", "--events", "--server-key", "--client-key")
        options = ["--real", *(word for pair in zip(names, words, strict=True) for word in pair)]
        assert "needs a daemon for p300" in play(tmp_path, "", "speller.py", *options).stderr
        assert "Decoded" in play(tmp_path, "", "feedback.py", "--trials", "1", *options).stdout
        assert client.status()["n_trials"] == 1
