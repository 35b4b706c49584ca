"""Opens a file with the right one of MNE's readers, or says why none will do."""

import filecmp
import locale
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bcid.decoding import decoded
from bcid.errors import InputError
from bcid.preprocessing.units import MICROVOLTS_PER

EPOCHS = "holds epochs. Give the continuous recording that they were cut from, or use bcid.Decoder on the epochs"
EXTRA_READERS = re.compile(r"\b(antio|curryreader|mffpy|pymef)\b")


def open_raw(path: Path, **options: Any) -> Any:
    try:
        return _open(path, {"verbose": "error", **options})
    except (ImportError, RuntimeError) as error:
        if needed := EXTRA_READERS.search(str(error)):
            install = needed[1] if needed[1] == "pymef" else '"bcid[formats]"'
            raise InputError(f"needs the package {needed[1]}: pip install {install}") from None
        raise
    except TypeError as error:
        if "number of trials" in str(error):
            raise InputError(EPOCHS) from None
        raise


def _open(path: Path, options: dict[str, Any]) -> Any:
    import mne

    match path.suffix.lower():
        case ".vhdr":
            return _brainvision(path, options)
        case ".cnt":
            with path.open("rb") as file:
                is_ant = file.read(4) in (b"RIFF", b"RF64")
            return _ant(path) if is_ant else mne.io.read_raw_cnt(path, **options)
        case ".raw":
            return mne.io.read_raw_egi(path, **options)
        case ".dat":
            return mne.io.read_raw_curry(path, **options)
        case ".data":
            return mne.io.read_raw_nicolet(path, "eeg", **options)
        case ".mat":
            return _fieldtrip(path)
        case ".fif" | ".gz":
            try:
                return mne.io.read_raw_fif(path, allow_maxshield="yes", **options)
            except ValueError:
                kind = mne.what(path)
                if kind in ("raw", "unknown"):
                    raise
            raise InputError(EPOCHS if kind == "epochs" else f"is MNE's {kind} file, and holds no recording")
    return mne.io.read_raw(path, **options)


def _ant(path: Path) -> Any:
    """MNE's reader also asks for the patient's details, and crashes the process if the file has none."""
    import mne
    from antio import parser, read_cnt

    with _utf8_file_names():
        cnt = read_cnt(path)
    labels, units, *_ = parser.read_info(cnt, encoding="latin-1")
    rate, data = cnt.get_sample_frequency(), parser.read_data(cnt)
    data *= [[1e-6 * MICROVOLTS_PER.get(unit.lower(), 1.0)] for unit in units]
    raw = mne.io.RawArray(data, mne.create_info(labels, rate, "eeg", verbose="error"), verbose="error")
    onsets, durations, texts, _, disconnected = parser.read_triggers(cnt)
    raw.annotations.append([onset / rate for onset in onsets], [length / rate for length in durations], texts)
    for start in disconnected["start"]:
        stop = min((stop for stop in disconnected["stop"] if stop >= start), default=raw.n_times)
        raw.annotations.append(start / rate, (stop - start) / rate, "BAD_disconnection")
    return raw


@contextmanager
def _utf8_file_names() -> Iterator[None]:
    """antio hands its C library a name in UTF-8, which Windows would read in its own code page."""
    before = locale.setlocale(locale.LC_CTYPE)
    locale.setlocale(locale.LC_CTYPE, ".UTF-8" if sys.platform == "win32" else before)
    try:
        yield
    finally:
        locale.setlocale(locale.LC_CTYPE, before)


def _fieldtrip(path: Path) -> Any:
    import mne

    try:
        with mne.use_log_level("error"):
            return mne.io.read_raw_fieldtrip(path, None)
    except (KeyError, IndexError, TypeError):
        raise InputError("is a MATLAB file without FieldTrip's `data`. Save it as an EEGLAB set or as EDF") from None


def _brainvision(path: Path, options: dict[str, Any]) -> Any:
    """The markers are read apart. With the signal, MNE would also open their file in this computer's code page."""
    import mne

    files = _brainvision_files(path)
    raw = mne.io.read_raw_brainvision(path, overrides={**files, "marker_fname": False}, **options)
    if markers := files.get("marker_fname"):
        notes = mne.read_annotations(markers, raw.info["sfreq"])
        raw.set_annotations(mne.Annotations(notes.onset, notes.duration, notes.description), verbose="error")
    return raw


def _brainvision_files(header: Path) -> dict[str, Any]:
    """A header names its two other files. If all three were renamed, it still has the old names."""
    text, files = header.read_bytes(), dict[str, Any]()
    for key, option, suffixes in (
        (b"DataFile", "data_fname", (".eeg", ".dat")),
        (b"MarkerFile", "marker_fname", (".vmrk",)),
    ):
        if not (found := re.search(rb"(?im)^%s=(.*\S)" % key, text)):
            continue
        named = header.parent / decoded(found[1]).replace("$b", header.stem)
        own = next(filter(Path.is_file, map(header.with_suffix, (named.suffix, *suffixes))), named)
        if not own.is_file():
            raise InputError(f"needs {named.name} beside it, which is missing")
        if named.is_file() and not named.samefile(own) and not filecmp.cmp(named, own, shallow=False):
            raise InputError(
                f"names {named.name}, but {own.name} is here too and differs. Correct {key.decode()} in the header"
                f" if {own.name} is its own, or else move that away"
            )
        files[option] = str(own.absolute())
    return files
