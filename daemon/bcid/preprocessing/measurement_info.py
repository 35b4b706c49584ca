"""Says in an `mne.Info` what has been done to a signal, so that it is not done twice."""

from typing import Any

from bcid.preprocessing.electrodes import Directions, make_info
from bcid.preprocessing.filters import HIGHEST_EDGE
from bcid.preprocessing.settings import PreprocessingSettings

PREPROCESSED = "Preprocessed by bcid"
UNFILTERED_EXPORT = "Unfiltered and unrepaired"
UNLABELLED_CODE = 999
"""The event code of an exported trial that has no label."""


def preprocessed_info(
    channels: tuple[str, ...],
    rate: float,
    settings: PreprocessingSettings,
    delay: float,
    directions: Directions | None = None,
) -> Any:
    """`delay` is how long after the markers its times count from."""
    info, (low, high) = make_info(channels, rate, directions), settings.band
    steps = filter_steps(settings) + spatial_steps(settings) + [f"markers moved by {delay:g} s"] * bool(delay)
    info["description"] = f"{PREPROCESSED}: {', '.join(steps)}"
    # MNE lets only its own filters set these.
    with info._unlock():
        info["highpass"], info["lowpass"] = low, high if high < HIGHEST_EDGE * rate else rate / 2
        info["custom_ref_applied"] = int(settings.reference != "none")
    return info


def filter_steps(settings: PreprocessingSettings) -> list[str]:
    band = "causal Butterworth band-pass of order 4 from {:g} to {:g} Hz".format(*settings.band)
    return [band, *(f"notch at {notch:g} Hz" for notch in settings.notch)]


def spatial_steps(settings: PreprocessingSettings) -> list[str]:
    steps = [name for name, is_used in (("ICA", settings.ica), ("projectors", settings.projectors)) if is_used]
    reference = settings.reference if isinstance(settings.reference, str) else " and ".join(settings.reference)
    return steps + [f"reference {reference}"] * (reference != "none")


def steps_missing(info: Any, steps: list[str]) -> list[str]:
    """Those that a preprocessed signal has not had."""
    return [step for step in steps if f" {step}," not in f"{info['description']},"]


def has_moved_markers(info: Any) -> bool:
    """Whether `markers.delay` has been allowed for already."""
    return (info["description"] or "").startswith((PREPROCESSED, UNFILTERED_EXPORT))


def is_preprocessed(info: Any) -> bool:
    return (info["description"] or "").startswith(PREPROCESSED)
