"""Class names that fit into a chart."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile

MAX_WIDTH = 14


def chart_names(classes: Sequence[str]) -> dict[str, str]:
    """The names themselves if all are short. Otherwise each class's number, and the part that sets its name apart."""
    if all(name.isprintable() and width(name) <= MAX_WIDTH for name in classes):
        return {name: name for name in classes}
    words = [re.findall(r"[\W_]|[^\W_]+", name) for name in classes]
    before = _n_common(words)
    after = _n_common([each[before:][::-1] for each in words])
    cores = ["".join(each[before : len(each) - after]) for each in words]
    return {name: f"{index + 1}: {short(cores[index] or name)}" for index, name in enumerate(classes)}


def short(name: str) -> str:
    """Cut in the middle, as names mostly differ at one end."""
    name = "".join(character if character.isprintable() else " " for character in name)
    if width(name) <= MAX_WIDTH:
        return name
    cuts = (f"{name[: n - n // 2]}…{name[-(n // 2) :]}" for n in range(MAX_WIDTH, 1, -1))
    return next(cut for cut in cuts if width(cut) <= MAX_WIDTH)


def width(text: str) -> int:
    """In Latin letters."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _n_common(names: list[list[str]]) -> int:
    """How many words they all begin with."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))))
