"""The file that `bcid prior` writes."""

import zipfile
from pathlib import Path

from bcid.arrays import NamedArrays
from bcid.engine.pipeline import GroupPrior
from bcid.errors import ConfigError
from bcid.storage.archives import pack, unpack
from bcid.storage.files import create_private

FORMAT, VERSION = "bcid-prior", 2
SOURCE = "__source__"
"""In front of the names of the arrays that tell which recordings it was made from. Version 1 has none."""
MAX_BYTES = 64 << 20


def write_prior(path: Path, prior: GroupPrior, sources: NamedArrays) -> None:
    header = {key: value for key, value in vars(prior).items() if key != "arrays"}
    arrays = prior.arrays | {SOURCE + name: array for name, array in sources.items()}
    if not path.exists():
        create_private(path)
    path.write_bytes(pack({"format": FORMAT, "version": VERSION, **header}, arrays))


def read_prior(path: Path) -> GroupPrior:
    return _read(path)[0]


def read_sources(path: Path) -> NamedArrays:
    return _read(path)[1]


def _read(path: Path) -> tuple[GroupPrior, NamedArrays]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds more than {MAX_BYTES >> 20} MiB")
        with path.open("rb") as file:
            header, arrays = unpack(file)
        if header["format"] != FORMAT or header["version"] not in range(1, VERSION + 1):
            raise ValueError(f"it has format version {header['version']}, and this bcid reads up to {VERSION}")
        classes, channels, window = (tuple(header[key]) for key in ("classes", "channels", "window"))
        sources = {name.removeprefix(SOURCE): arrays.pop(name) for name in list(arrays) if name.startswith(SOURCE)}
        stimuli = header["stimuli"] if header["version"] > 1 else {"frequencies": header["frequencies"]}
        return GroupPrior(
            header["extractor"], classes, stimuli, channels, window, arrays, header.get("montage")
        ), sources
    except OSError as error:
        raise ConfigError(f"model.prior: {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise ConfigError(f"model.prior: {path} is not a prior made by `bcid prior`: {error}") from None
