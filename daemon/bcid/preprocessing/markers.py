"""One spelling for each marker."""

import re
from decimal import Decimal

_NUMBER = re.compile(r"[+-]?([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})([eE][+-]?[0-9]{1,2})?")


def marker_key(value: object) -> str:
    """Numbers match by value, so `"2"`, `2` and `"2.000"` give one key. Other text only loses its padding."""
    text = str(value).strip(" \t\r\n\0")
    if not _NUMBER.fullmatch(text):
        return text
    digits = f"{Decimal(text) or 0:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
