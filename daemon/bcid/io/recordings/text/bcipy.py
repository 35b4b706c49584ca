"""BciPy's triggers.txt: a label, a type and a time on each line."""

from pathlib import Path

from bcid.decoding import decoded
from bcid.errors import InputError
from bcid.io.recordings.recording import Markers

NO_STIMULUS = ("offset", "offset_correction", "calib", "system")


def read_triggers(path: Path) -> Markers:
    """Each trigger's type, such as `target`, at its time from the first sample."""
    triggers = []
    for number, line in enumerate(decoded(path.read_bytes()).splitlines(), start=1):
        try:
            if words := line.split():
                triggers.append((" ".join(words[:-2]), words[-2], float(words[-1])))
        except (ValueError, IndexError):
            raise InputError(f"line {number} of {path.name} is not a label, a type and a time") from None
    offsets = [time for label, kind, time in triggers if kind == "offset" and label in ("starting_offset", "N/A")]
    # BciPy 1 gives the time of one calibration trigger on both clocks.
    shown, recorded = ([time for _, kind, time in triggers if kind == each] for each in ("calib", "offset_correction"))
    if len(shown) == len(recorded) == 1:
        offsets.append(recorded[0] - shown[0])
    if triggers and not offsets:
        raise InputError(
            f"{path.name} has no `starting_offset`, nor one `calib` and one `offset_correction`,"
            " so its times cannot be placed"
        )
    return [(time + offsets[0], kind) for _, kind, time in triggers if kind not in NO_STIMULUS]
