"""The file that `bcid prior` writes."""

import zipfile
from pathlib import Path

from bcid.adapters.archives import pack, unpack
from bcid.engine.recipe import Prior
from bcid.errors import ConfigError

FORMAT, VERSION = "bcid-prior", 1
MAX_BYTES = 64 << 20


def write_prior(path: Path, prior: Prior) -> None:
    header = {key: value for key, value in vars(prior).items() if key != "arrays"}
    path.touch(mode=0o600)
    path.write_bytes(pack({"format": FORMAT, "version": VERSION, **header}, prior.arrays))


def read_prior(path: Path) -> Prior:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds more than {MAX_BYTES >> 20} MiB")
        with path.open("rb") as file:
            header, arrays = unpack(file)
        if (header["format"], header["version"]) != (FORMAT, VERSION):
            raise ValueError(f"it has format version {header['version']}, and this bcid reads {VERSION}")
        classes, channels, window = (tuple(header[key]) for key in ("classes", "channels", "window"))
        return Prior(header["extractor"], classes, header["frequencies"], channels, window, arrays)
    except OSError as error:
        raise ConfigError(f"model.prior: {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise ConfigError(f"model.prior: {path} is not a prior made by `bcid prior`: {error}") from None
