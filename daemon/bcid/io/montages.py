"""The montage that a configuration names: one of MNE's, or a file."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bcid.errors import ConfigError
from bcid.preprocessing.montages import Montage
from bcid.preprocessing.settings import MONTAGE_SUFFIXES

MAX_BYTES = 16 << 20
RECORDING_SUFFIXES = (".fif", ".set")
_TABLE_HEADING = re.compile(rb"[^,\t]*[,\t]\W*x[^,\t]*[,\t]\W*y[^,\t]*[,\t]\W*z", re.IGNORECASE)


def read_montage(setting: str | Path | None) -> Montage | None:
    if setting is None:
        return None
    return _from_file(setting) if isinstance(setting, Path) else _built_in(setting)


def _built_in(name: str) -> Montage:
    from mne.channels import get_builtin_montages, make_standard_montage

    known = {each.casefold(): each for each in get_builtin_montages()}
    # Before 1.13, MNE called Colin27's montages the standard ones.
    if (found := known.get(name.casefold().replace("standard_", "colin27_"))) is None:
        close = difflib.get_close_matches(name.casefold(), known, n=4) or known
        raise ConfigError(
            f"stream.montage: MNE has no montage {name!r}; it has {', '.join(known[each] for each in close)}."
            f" A file's name ends in one of {' '.join(MONTAGE_SUFFIXES)}"
        )
    return Montage.of_mne(found, make_standard_montage(found))


def _from_file(path: Path) -> Montage:
    import mne

    readers = {".fif": mne.channels.read_dig_fif, ".bvct": mne.channels.read_dig_captrak}
    try:
        if path.suffix.lower() in RECORDING_SUFFIXES and (found := _from_recording(path)):
            return found
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it has more than {MAX_BYTES >> 20} MiB")
        source = path.read_bytes()
        # MNE takes a table's columns in this order, whatever their headings say.
        if path.suffix in (".csv", ".tsv") and not _TABLE_HEADING.match(source):
            raise ValueError("its first line must name the columns name, x, y and z, in this order and in UTF-8")
        with mne.use_log_level("error"):
            return Montage.of_mne(path.name, readers.get(path.suffix, mne.channels.read_custom_montage)(path), source)
    except OSError as error:
        raise ConfigError(f"stream.montage: {path}: {error.strerror or error}") from None
    except Exception as error:  # MNE raises all kinds on a file of another sort.
        raise ConfigError(f"stream.montage: {path} cannot be used as a montage: {error}") from error


def _from_recording(path: Path) -> Montage | None:
    """`None` for a FIF file without channels. The source is only a table, so that no copy holds anybody's EEG."""
    import mne

    with mne.use_log_level("error"):
        if path.suffix.lower() == ".set":
            info = mne.io.read_raw_eeglab(path).info
        elif "FIFFB_MEAS_INFO" in mne.io.show_fiff(path):
            info = mne.io.read_info(path)
        else:
            return None
        if (montage := info.get_montage()) is None:
            raise ValueError("it holds no electrode's position")
        sites = Montage.of_mne(path.name, montage).sites
        rows = [("name", "x", "y", "z"), *((name, *at) for name, at in sites.items())]
        table = "".join("\t".join(map(str, row)) + "\n" for row in rows)
        # From the table's numbers, so that its copy gives the same to the last digit.
        found = Montage.of_mne(path.name, mne.channels.make_dig_montage(dict(sites)), table.encode())
    return replace(found, source_suffix=".tsv")


def places_electrodes(path: Path, names: Sequence[str]) -> bool:
    """Whether it is a recording that holds a position for each."""
    try:
        return path.suffix.lower() in RECORDING_SUFFIXES and bool(_from_file(path).directions(names))
    except ConfigError:
        return False
