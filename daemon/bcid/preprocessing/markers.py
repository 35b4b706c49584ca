"""One spelling for each marker."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

_NUMBER = re.compile(r"[+-]?([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})([eE][+-]?[0-9]{1,2})?")


def marker_key(value: object) -> str:
    """Numbers match by value, so `"2"`, `2` and `"2.000"` give one key. Other text only loses its padding."""
    text = str(value).strip(" \t\r\n\0")
    if not _NUMBER.fullmatch(text):
        return text
    digits = f"{Decimal(text) or 0:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def sample_marker(sample: Iterable[object], labels: Sequence[str]) -> str:
    """The marker in one sample of a marker stream.

    Several channels of text are joined with commas. Of several numbers, Emotiv's `MarkerValue` is the marker;
    a single one among zeros stands for its channel's label, as MNE-LSL's player sends annotations; else the first does.
    """
    values = [value.decode(errors="replace") if isinstance(value, bytes) else value for value in sample]
    keys = [marker_key(value) for value in values]
    if len(keys) > 1 and not isinstance(values[0], str):
        if "MarkerValue" in labels:
            return keys[labels.index("MarkerValue")]
        marked = [label for label, key in zip(labels, keys, strict=True) if key != "0"]
        return marker_key(marked[0]) if len(marked) == 1 and all(labels) else keys[0]
    return ",".join(keys).rstrip(",")
