"""Names, paths and open files, under the rules of Windows and macOS."""

import errno
import json
import os
import shutil
import sys
import tomllib
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import zmq
from bcid.cli import main
from bcid.config.loading import load_config, make_config
from bcid.io.erasure import recordings_of
from bcid.io.recorder import writer
from bcid.io.recorder.journal import JOURNAL, Header
from bcid.io.recorder.writer import Recorder
from bcid.storage import files, uptime
from bcid.storage.database import open_database
from bcid.storage.directory import Directory, bare_name
from bcid.study.folder import Folder
from click.testing import CliRunner
from support import ROOT
from support.commands import bcid
from support.paths import describe
from support.signals import CAP, MOTOR, write_recording

RESERVED = ("CON", "nul", "Aux.01", "com1", "p07.")


def header(profile):
    required = {field.name: 0 for field in fields(Header) if field.name not in ("format", "version")}
    return Header(**required | {"profile": profile})


def test_init_writes_utf_8_and_replaces_nothing_unasked(tmp_path):
    out, classes = tmp_path / "c.toml", ("--class", "слева=1", "--class", "µ=2")
    bcid("init", "motor_imagery", *classes, "--out", out)
    assert list(tomllib.loads((written := out.read_bytes()).decode())["classes"]) == ["слева", "µ"]
    assert "--force" in bcid("init", "p300", "--out", out, code=1) and out.read_bytes() == written
    assert CliRunner(charset="cp1252").invoke(main, ["init", "motor_imagery", *classes]).stdout_bytes == written
    bcid("init", "p300", "--out", out, "--force")
    assert out.read_text(encoding="utf-8") == bcid("init", "p300")


def test_a_full_disk_leaves_no_new_file_and_keeps_the_old_one(tmp_path, monkeypatch):
    (old := tmp_path / "old.toml").write_text("mine")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "full")))
    for out in (old, tmp_path / "new.toml"):
        bcid("init", "p300", "--out", out, "--force", code=1)
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "mine"


def test_paths_that_init_writes_hold_in_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("from bcid.paradigms.p300 import P300Paradigm\nclass Mine(P300Paradigm): ...")
    shutil.copyfile(ROOT / "configs/p300.toml", "preset.toml")
    Path("cap.csv").write_text(CAP)
    write_recording(tmp_path / "a_raw.fif", ["left", "right"] * 3)
    Path("other").mkdir()
    given = ("--from", "a_raw.fif", "--set", "stream.montage=cap.csv", "--class", "target=L", "--class", "nontarget=R")
    bcid("init", "mine.py", *given, "--out", "other/c.toml")
    assert load_config(Path("other/c.toml")).stream.montage.samefile("cap.csv")


@pytest.mark.parametrize(("chosen", "printed"), [(None, "ключ".encode()), ("cp1252", rb"\u043a")])
def test_redirected_output_keeps_letters_that_the_code_page_lacks(tmp_path, chosen, printed):
    runner = CliRunner(charset="cp1252", env={"PYTHONIOENCODING": chosen})
    result = runner.invoke(main, ["keygen", str(tmp_path / "ключ")])
    assert result.exit_code == 0 and printed in result.stdout_bytes


def test_a_study_with_a_table_open_elsewhere_stays_in_one_piece(tmp_path, monkeypatch):
    for name in (names := {"results.csv", "summary.csv"}):
        (tmp_path / name).touch()
    real, held = Path.rename, Mock(side_effect=PermissionError)
    monkeypatch.setattr(Path, "rename", lambda path, to: (held if path.name == "summary.csv" else real)(path, to))
    with pytest.raises(PermissionError):
        Folder(tmp_path).set_aside_other("new")
    assert {path.name for path in tmp_path.glob("*.csv")} == names and not list(tmp_path.glob("earlier/*"))


def test_the_checkout_has_no_links_and_its_copies_are_current():
    """`python run.py docs` makes the copies again."""
    assert not [
        path for name in ("daemon", "configs", "systemd") for path in (ROOT / name).rglob("*") if path.is_symlink()
    ]
    copies = {f"configs/{path.parent.name}.toml": path for path in ROOT.glob("daemon/bcid/paradigms/*/preset.toml")}
    copies["systemd/bcid@.service"] = ROOT / "daemon/bcid/systemd/bcid@.service"
    assert [copy for copy, path in copies.items() if (ROOT / copy).read_bytes() != path.read_bytes()] == []


def test_a_name_that_windows_reserves_is_refused_for_a_new_profile(lab):
    it = lab()
    for name in RESERVED:
        assert "Windows" in it.ask("session", profile=name)["error"]["message"]
    for name in ("conny", "com10", "p.nul", "p07.a"):
        it.ok("session", profile=name)


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot hold them")
def test_stored_profiles_keep_such_names(lab):
    it = lab(profile="anna")
    it.teach(["left"])
    profiles = (state := it.folder / "state") / "profiles"
    for name in (*RESERVED, "P07", "p07"):
        bcid("profile", "export", "anna", profiles / f"{name}.sqlite", "--state-dir", state)
        assert it.ok("session", profile=name, create=False)["n_labels"] == 1


def test_on_windows_their_locks_and_folders_get_names_of_their_own(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert [bare_name(name) for name in ("nul", "p07.", "p07")] == ["~nul~", "~p07.~", "p07"]


def test_where_case_is_ignored_one_person_is_not_taken_for_another(lab, monkeypatch):
    def path(directory, name, real=Directory.path):
        return real(directory, next((each for each in directory.profiles() if each.lower() == name.lower()), name))

    monkeypatch.setattr(Directory, "path", path)
    it = lab(profile="P07")
    it.teach(["left"])
    assert "differs only in case" in it.ask("session", profile="p07")["error"]["message"]
    assert it.n_labels == 0


def test_nor_are_their_recordings_erased_together(tmp_path):
    for session, name in enumerate(("P07", "p07")):
        (folder := tmp_path / "P07" / str(session)).mkdir(parents=True)
        (folder / JOURNAL).write_text(json.dumps(vars(header(name))))
    if not (tmp_path / "p07").exists():
        (tmp_path / "p07").symlink_to("P07")
    found = [recordings_of(Directory(tmp_path / "state"), name, [tmp_path]) for name in ("P07", "p07")]
    assert [[folder.name for folder in each] for each in found] == [["0"], ["1"]]


@pytest.mark.parametrize("lets_others_write", [True, False])
def test_a_viewer_that_holds_the_marker_file_does_not_end_the_recording(tmp_path, monkeypatch, lets_others_write):
    held, refusals = tmp_path / "anna/session/eeg-1.vmrk", []

    def refusing(real, argument):
        def call(*arguments):
            if arguments[argument] == held and len(refusals) < 4:
                refusals.append(arguments)
                raise PermissionError(13, "Access is denied")
            return real(*arguments)

        return call

    monkeypatch.setattr(Path, "replace", refusing(Path.replace, 1))
    monkeypatch.setattr(writer, "WRITE_EVERY", 0.01)
    if not lets_others_write:
        monkeypatch.setattr(writer, "_write", refusing(writer._write, 0))
    recorder = Recorder(held.parent, header("anna"), make_config(MOTOR, tmp_path), b"")
    recorder.note(("connect", 0.0, describe()))
    recorder.note(("samples", 0.0, np.zeros((5, 8), np.float32), np.arange(5.0)))
    assert recorder.close(60) and recorder.fault is None and refusals
    assert held.read_text().count("New Segment") == 1 and not list(held.parent.glob(".*"))


def test_a_file_is_replaced_once_a_scanner_lets_go(tmp_path, monkeypatch):
    outcomes = [PermissionError(), PermissionError()]

    def replace(source, target, real=Path.replace):
        if outcomes:
            raise outcomes.pop()
        real(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(files, "PATIENCE", 5.0)
    files.write_whole(tmp_path / "note.json", b"new")
    assert (tmp_path / "note.json").read_bytes() == b"new"


def test_a_store_asks_macos_for_a_full_sync(tmp_path):
    with closing(open_database(tmp_path / "a.sqlite")) as connection:
        assert connection.execute("PRAGMA fullfsync").fetchone()[0] == 1


def test_without_a_boot_id_a_corrected_calendar_is_not_a_new_boot(monkeypatch):
    monkeypatch.setattr(uptime, "boot", lambda: "1800000000")
    assert uptime.is_this_boot("1799999998")
    assert not any(map(uptime.is_this_boot, ("1799999900", "", "0b7e-41")))


def test_ipc_addresses_are_refused_where_there_are_none(tmp_path, monkeypatch):
    monkeypatch.setattr(zmq, "has", lambda feature: False)
    bcid("init", "p300", "--out", config := tmp_path / "c.toml")
    for command in ("check", "status"):
        assert "use tcp://" in bcid(command, config, "--set", "zmq.events=ipc://events", code=78)
