"""Draws text in any script: each run of it in its own direction, with a font that has its letters."""

import functools
import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import matplotlib
import pygame
from fontTools.unicodedata import script
from matplotlib.ft2font import FT2Font

from bcid.errors import InputError

Colour = tuple[int, int, int]
BUNDLED = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
RIGHT_TO_LEFT = {"R": True, "AL": True, "L": False, "EN": False, "AN": False}
"""By Unicode's bidirectional class. The other classes follow their neighbours."""
SHARED_SCRIPTS = ("Zyyy", "Zinh")


def is_right_to_left(text: str) -> bool:
    kinds = (unicodedata.bidirectional(character) for character in text)
    return next((kind != "L" for kind in kinds if kind in ("L", "R", "AL")), False)


def runs(text: str) -> list[tuple[str, bool, str]]:
    """From left to right: each run's text, whether it reads from the right, and its script."""
    base, current, scripts = is_right_to_left(text), "Latn", []
    for character in text:
        current = current if script(character) in SHARED_SCRIPTS else script(character)
        scripts.append(current)
    own = [RIGHT_TO_LEFT.get(unicodedata.bidirectional(character)) for character in text]

    def nearest(sides: Iterable[bool | None]) -> list[bool]:
        return list(itertools.accumulate(sides, lambda last, side: last if side is None else side, initial=base))[1:]

    sides = [
        before if before == after or unicodedata.bidirectional(character) == "NSM" else base
        for character, before, after in zip(text, nearest(own), nearest(own[::-1])[::-1], strict=True)
    ]
    stretches = []
    for side, stretch in itertools.groupby(zip(text, sides, scripts, strict=True), lambda each: each[1]):
        parts = [
            ("".join(each[0] for each in part), side, name)
            for name, part in itertools.groupby(stretch, lambda each: each[2])
        ]
        stretches.append(parts[::-1] if side else parts)
    return [part for parts in (stretches[::-1] if base else stretches) for part in parts]


class Fonts:
    """Tries the given font, then DejaVu Sans, then those of the system."""

    def __init__(self, first: Path | None = None) -> None:
        if first and not _characters(first):
            raise InputError(f"{first}: not a font that can be read. Give a .ttf, .otf or .ttc file")
        self._preferred = [*filter(None, [first]), BUNDLED]
        self._file_for = functools.lru_cache(4096)(self._find)
        self._font = functools.lru_cache(64)(pygame.font.Font)
        self.render = functools.lru_cache(2048)(self._render)

    def check(self, labels: Iterable[str]) -> None:
        """Keys that all look like empty boxes would still flash, and their selections would be learned."""
        if missing := [text for label in labels for text, _, _ in runs(label) if not self._file_for(text)]:
            shown = ", ".join(map(repr, list(dict.fromkeys(missing))[:10]))
            raise InputError(f"no font on this computer can draw {shown}. Install one, or name one with --font")

    def _files(self) -> Iterator[Path]:
        yield from self._preferred
        yield from _system_fonts()

    def _find(self, text: str) -> Path | None:
        needed = {ord(character) for character in text if unicodedata.category(character) not in ("Cf", "Cc")}
        return next((path for path in self._files() if needed <= _characters(path)), None)

    def _render(self, text: str, size: int, colour: Colour) -> pygame.Surface:
        """The baseline lies where the bundled font has it, and the height is that font's."""
        usual, images = self._font(BUNDLED, size), []
        for run, from_right, name in runs("".join(each if each >= " " else " " for each in text)):
            font = self._font(self._file_for(run) or BUNDLED, size)
            font.set_script(name)
            font.set_direction(pygame.DIRECTION_RTL if from_right else pygame.DIRECTION_LTR)
            if font.size(run)[0]:
                images.append((font.render(run, True, colour), usual.get_ascent() - font.get_ascent()))
        if len(images) == 1 and not images[0][1]:
            return images[0][0]
        line = pygame.Surface((sum(image.width for image, _ in images), usual.get_height()), pygame.SRCALPHA)
        left = 0
        for image, top in images:
            left = line.blit(image, (left, top)).right
        return line


@functools.cache
def _system_fonts() -> list[Path]:
    from matplotlib.font_manager import findSystemFonts

    # A regular face has the shortest name of its family. A last resort draws a box for every letter.
    paths = [Path(path) for path in findSystemFonts() if "lastresort" not in path.lower()]
    return sorted(paths, key=lambda path: (len(path.name), path))


@functools.cache
def _characters(path: Path) -> frozenset[int]:
    try:
        return frozenset(FT2Font(str(path)).get_charmap())
    except (OSError, RuntimeError):
        return frozenset()
