"""Files that release 0.1.0 wrote. Those in `0.1.0/` hold seven trials of simulated signal."""

import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest
import tomli_w
from bcid.config.loading import load_config
from bcid.errors import ConfigError, InputError
from bcid.io.pipelines import load_pipeline
from bcid.io.recorder import journal
from bcid.offline.verify import Diverged, verify
from support import RECORDINGS, needs_recordings
from support.commands import bcid
from support.signals import MOTOR, labels_for

SETTINGS = {"profile": "anna", "markers": {"delay": -0.125}}


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).with_name("0.1.0"), tmp_path / "released")


def test_a_profile_opens_whole_and_predicts_as_one_taught_today(lab, released):
    old, new = lab(**SETTINGS, state_dir=str(released / "state")), lab(**SETTINGS)
    new.teach(labels_for(6), lead_in=0.75)
    new.trial("left", seed=20, lead_in=0.75)
    new.ok("session", profile="anna")
    for it in (old, new):
        assert it.n_labels == 6 and not it.notices
    for doing in ("left", "right"):
        first, second = (it.trial(doing, seed=30, label=doing) and it.trial(doing, seed=31) for it in (old, new))
        assert first["proba"] == pytest.approx(second["proba"], abs=1e-3)


def test_its_trials_serve_another_filter_and_say_what_they_cannot_serve(lab, released):
    it = lab(**SETTINGS, state_dir=str(released / "state"), preprocessing={"band": [9, 20]})
    assert it.n_labels == 6
    for change, cause in (
        ({"markers": {"delay": 0.25}}, r"from -0\.125 to 0\.875 s"),
        ({"stream": {"rename": {"C3": "C4", "C4": "C3"}}}, "stream.rename"),
    ):
        with pytest.raises(ConfigError, match=cause):
            it.restart(**change)


@pytest.mark.parametrize("detour", [{}, {"preprocessing": {"band": [9, 20]}}])
def test_labels_whose_signal_is_gone_still_teach(lab, released, detour):
    """The stored labels are swapped, so only they can overrule the prior."""
    with closing(sqlite3.connect(released / "state/profiles/anna.sqlite")) as store, store:
        store.execute("DELETE FROM signal")
        store.execute("UPDATE labels SET label = iif(label = 'left', 'right', 'left')")
    it = lab(**SETTINGS, state_dir=str(released / "state"), **detour)
    assert it.n_labels == (0 if detour else 6)
    it.restart(preprocessing={"band": [10, 30]})
    assert it.n_labels == 6 and not it.notices
    for seed, doing in enumerate(("left", "right") * 2):
        found = it.trial(doing, seed=seed)
    assert found["proba"]["left"] > 0.6


def test_the_commands_read_it_without_changing_it(released, tmp_path):
    store, state = released / "state/profiles/anna.sqlite", ("--state-dir", released / "state")
    before = store.read_bytes()
    (config := tmp_path / "c.toml").write_text(
        tomli_w.dumps({**MOTOR, **SETTINGS, "state_dir": str(released / "state")})
    )
    assert "# Labels: 6 (" in bcid("profile", "show", "anna", *state)
    assert "6 labels" in bcid("profile", "export", "anna", tmp_path / "anna.bcid", *state)
    assert "6 labels" in bcid("profile", "import", store, "copy", *state)
    (recording,) = (released / "recorded/anna").iterdir()
    assert "decoder of another version, bcid 0.1.0" in bcid("verify", recording, code=65)
    bcid("predict", config, recording, "--out", tmp_path / "out.csv")
    assert store.read_bytes() == before


def test_a_difference_is_a_divergence_only_in_a_recording_of_this_version(released):
    (recording,) = (released / "recorded/anna").iterdir()
    first, *entries = (recording / journal.JOURNAL).read_text().splitlines()
    same_rows = {"signature": load_pipeline(load_config(recording / journal.CONFIG), Path()).signature}
    for claimed, error in (({}, InputError), ({"version": journal.VERSION, "bcid": version("bcid")}, Diverged)):
        header = json.dumps(json.loads(first) | same_rows | claimed)
        (recording / journal.JOURNAL).write_text("\n".join([header, *entries, ""]))
        with pytest.raises(error, match="the daemon predicted" if claimed else "another version"):
            verify(recording)


def test_erasing_finds_the_name_where_that_release_left_it(released, monkeypatch):
    monkeypatch.chdir(released)
    # Every store of that release names the configured profile, whoever's it is.
    shutil.copy("state/profiles/anna.sqlite", "state/profiles/ben.sqlite")
    bcid("profile", "erase", "anna", "--yes", "--state-dir", "state")
    assert not [
        file for file in released.rglob("*") if "anna" in file.name or (file.is_file() and b"anna" in file.read_bytes())
    ]
    with closing(sqlite3.connect("state/profiles/ben.sqlite")) as store:
        assert store.execute("SELECT count(*) FROM labels").fetchone() == (6,)


@needs_recordings
@pytest.mark.parametrize(("name", "n_labels"), [("motor", 30), ("speller", 900), ("ssvep", 32), ("live", 13)])
def test_the_profiles_of_real_recordings_open_whole(lab, tmp_path, name, n_labels):
    folder = shutil.copytree(RECORDINGS.parent / "released/0.1.0", tmp_path / "copy", copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700)
    task = tomllib.loads((folder / f"{name}.toml").read_text())
    it = lab(task=task, state_dir=str(folder / "state"))
    assert it.n_labels == n_labels and not it.notices
    it.restart(preprocessing={"notch": 50})
    assert it.n_labels == n_labels
