"""ICA and projector files made in MNE."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from bcid.errors import ConfigError
from bcid.preprocessing.settings import PreprocessingSettings
from bcid.preprocessing.spatial import Cleaning


def read_cleaning(preprocessing: PreprocessingSettings) -> Cleaning | None:
    if not (preprocessing.ica or preprocessing.projectors):
        return None
    import mne

    ica, projectors = None, []
    if preprocessing.ica:
        ica = _read(mne.preprocessing.read_ica, preprocessing.ica, "ica")
        if not ica.exclude:
            raise ConfigError(f"preprocessing.ica: {preprocessing.ica} excludes no component; set ica.exclude in MNE")
    if preprocessing.projectors:
        projectors = _read(mne.read_proj, preprocessing.projectors, "projectors")
        if not projectors:
            raise ConfigError(f"preprocessing.projectors: {preprocessing.projectors} holds no projector")
    return Cleaning(ica, projectors)


def _read(reader: Callable[..., Any], path: Path, key: str) -> Any:
    try:
        return reader(path, verbose="error")
    except Exception as error:  # MNE raises all kinds on a file of another sort.
        raise ConfigError(f"preprocessing.{key}: MNE cannot read {path}: {error}") from error
