"""Names that both the configuration and commands carry."""

import re
import unicodedata
from typing import Literal, get_args

Paradigm = Literal["motor_imagery", "p300", "ssvep"]
PARADIGMS: tuple[Paradigm, ...] = get_args(Paradigm)
Mode = Literal["learn", "frozen", "practice"]


def check_profile_name(name: str) -> str:
    """A profile's name becomes a file name, so it can hold no path."""
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise ValueError(
            "a profile name is 1 to 60 letters, digits, '_', '-' or '.', and starts with neither of the last two"
        )
    return name
