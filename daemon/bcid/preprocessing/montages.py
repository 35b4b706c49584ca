"""Where a cap's electrodes lie, for caps whose names do not say it."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bcid.arrays import Floats
from bcid.errors import ConfigError
from bcid.preprocessing.electrodes import HEAD_CENTRE, Direction, Directions, standard_directions, standard_name

PINS = tuple(f"{bank}{number}" for bank in "ABCDEFGH" for number in range(1, 33))
"""BioSemi's inputs, in order. Its caps of up to 64 electrodes have the 10-20 sites on them."""
PINNED_CAPS = ("biosemi16", "biosemi32", "biosemi64")
EGI_CAPS = {
    32: ("GSN-HydroCel-32",),
    64: ("GSN-HydroCel-65_1.0",),
    128: ("GSN-HydroCel-129",),
    256: ("GSN-HydroCel-257", "EGI_256"),
}
EASYCAPS = {61: ("easycap-M10",), 63: ("easycap-M43",), 64: ("easycap-M43",)}
BIOSEMI_SIZES = (32, 64, 128, 160, 256)
_NUMBERED = re.compile(r"[A-H]?\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Montage:
    name: str
    sites: Mapping[str, Direction]
    """By `_key`."""
    source: bytes | None = None
    """The file, as it was when it was read. `None` for one of MNE's."""
    source_suffix: str = ""
    """Added to the name, where the source is a table that was drawn from a recording."""

    @classmethod
    def of_mne(cls, name: str, montage: Any, source: bytes | None = None) -> Self:
        """From an `mne.channels.DigMontage`."""
        from mne.channels import compute_native_head_t
        from mne.transforms import apply_trans

        given = montage.get_positions()
        known = {label: at for label, at in given["ch_pos"].items() if np.isfinite(at).all() and at.any()}
        if not known:
            raise ValueError("it holds no electrode's position")
        points = np.array(list(known.values()))
        if has_landmarks := all(given[landmark] is not None for landmark in ("nasion", "lpa", "rpa")):
            points = apply_trans(compute_native_head_t(montage, verbose="error"), points)
        points -= _centre(points, has_landmarks)
        points = np.round(points / np.linalg.norm(points, axis=1, keepdims=True), 6)
        sites = {_key(label): (x, y, z) for label, (x, y, z) in zip(known, points.tolist(), strict=True)}
        _check_axes(sites)
        return cls(name, sites, source)

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(sorted(self.sites.items())).encode()).hexdigest()

    def check_cap(self, labels: Sequence[str]) -> None:
        """A small cap's labels are also the first ones of a large cap, where they lie elsewhere."""
        caps, numbered = possible_caps(labels), sum(bool(_NUMBERED.fullmatch(label)) for label in labels)
        n_sites = sum(self.name in PINNED_CAPS or bool(_NUMBERED.fullmatch(key)) for key in self.sites)
        if self.source is None and caps and 1.2 * numbered < n_sites:
            raise ConfigError(
                f"stream.montage: {self.name} has {len(self.sites)} electrodes, and the stream numbers only {numbered}."
                f" That fits {' or '.join(caps)}. For a part of a larger cap, give a montage file"
            )

    def directions(self, names: Sequence[str], optional: Collection[str] = ()) -> Directions:
        """Only the `optional` electrodes may be left without a position."""
        sites = self.sites
        if self.name in PINNED_CAPS and any(name in PINS and _key(name) not in standard_directions() for name in names):
            sites = dict(zip(map(_key, PINS), sites.values(), strict=False))
        if self.name.startswith(("GSN", "EGI")):  # EGI's programs have several names for the reference on the vertex.
            names_of_vertex = ("cz", "vref", "vertexreference", f"e{len(sites.keys() - {'cz'}) + 1}")
            sites = {**dict.fromkeys(names_of_vertex, sites.get("cz", (0.0, 0.0, 1.0))), **sites}
        if not any(_key(name) in sites for name in names):
            raise ConfigError(
                f"stream.montage: {self.name} has none of the electrodes {_few(names)}; it has {_few(list(sites))}."
                " Choose another, or give them its names with stream.rename"
            )
        # An electrode beside the cap, as on a mastoid, lies where its name says. A numbered cap's C3 is no such name.
        found = tuple(
            sites.get(_key(name)) or (None if _NUMBERED.fullmatch(name) else standard_directions().get(_key(name)))
            for name in names
        )
        if missing := [name for name, at in zip(names, found, strict=True) if at is None and name not in optional]:
            raise ConfigError(
                f"stream.montage: {self.name} has no position for {_few(missing)}."
                " Choose the montage of your cap, or leave those out with stream.channels"
            )
        return found


def possible_caps(labels: Collection[str]) -> tuple[str, ...]:
    """MNE's montages that have just these numbered electrodes. Labels alone never show that a cap is one of them."""

    def count(series: Sequence[str]) -> int:
        return next((index for index, label in enumerate(series) if label not in labels), len(series))

    if (n := count(PINS)) in BIOSEMI_SIZES:
        return (f"biosemi{n}",)
    n = count([f"E{number}" for number in range(1, 258)])
    return EGI_CAPS.get(n) or EGI_CAPS.get(n - 1) or EASYCAPS.get(count([str(number) for number in range(1, 66)]), ())


def _key(name: str) -> str:
    return standard_name(name).replace(" ", "").casefold()


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)


def _centre(points: Floats, has_landmarks: bool) -> Floats:
    """Of the sphere through the electrodes, by least squares, if they are spread widely enough to show it."""
    radii = np.linalg.norm(points, axis=1)
    if np.ptp(radii) < 0.01 * radii.max():
        return np.zeros(3)
    spread = np.linalg.svd(points - points.mean(axis=0), compute_uv=False) / np.sqrt(len(points))
    if len(points) >= 6 and spread[2] > 0.1 * np.median(radii):
        return np.linalg.lstsq(np.column_stack((2 * points, np.ones(len(points)))), radii**2, rcond=None)[0][:3]
    if not has_landmarks:
        raise ValueError("its electrodes do not show where the head's centre is; add the nasion, LPA and RPA")
    return np.array(HEAD_CENTRE) * (1 if radii.max() < 1 else 100 if radii.max() < 30 else 1000)


def _check_axes(sites: Mapping[str, Direction]) -> None:
    """EEGLAB and BIDS tables can have x towards the nose, which MNE reads as it stands."""
    named = [key for key in sites if key in standard_directions()]
    if 2 * len(named) > len(sites):
        given, usual = (np.array([each[key] for key in named]) for each in (sites, standard_directions()))
        turned = given[:, [1, 0, 2]] * [-1, 1, 1]
        if np.mean(np.sum(turned * usual, axis=1)) > max(0.9, np.mean(np.sum(given * usual, axis=1))):
            raise ValueError("its x axis points to the nose. It must point to the right ear, and y to the nose")
