"""The P300 speller: groups of keys flash until the daemon has decided."""

from functools import partial

from bcid.errors import BcidError
from bcid.tasks.canvas import BLACK, WHITE
from bcid.tasks.flashes import flash_groups
from bcid.tasks.link import Link, Message
from bcid.tasks.presenter import DROPPED, Presenter, Spoiled
from bcid.tasks.spelling import Spelling, SpellingOptions
from bcid.tasks.text.layout import default_layout
from bcid.tasks.timing import FrameCheck

MAX_UNSTEADY = 6
"""So many more flashes may have dropped a frame than have not, before the selection is given up."""


class Speller(Spelling):
    title = "P300 speller"
    how = "Look at your key, and count in silence each time that it flashes. Ignore the other keys."

    def __init__(self, presenter: Presenter, link: Link, options: SpellingOptions, flash: float, gap: float) -> None:
        """`flash` and `gap` are seconds, which are rounded to frames."""
        if "target" not in link.settings.roles.values():
            raise BcidError(
                f"speller needs a P300 daemon with a class whose role is target; this one runs {link.settings.paradigm}"
            )
        super().__init__(presenter, link, options, options.layout or default_layout())
        self._flash, self._gap = flash, gap

    def _needed_cues(self) -> int:
        """One of two keys is lit whenever the other is not, so only a label tells which response is the P300."""
        return int(len(self._layout.keys) == 2)

    def _stimulate(self, selection_id: str) -> Message:
        link, n_announced, n_unsteady = self._link, 0, 0
        for group in flash_groups(list(self._grid.boxes), self._rng):
            if link.outcome(selection_id) or n_announced >= link.settings.max_trials:
                break
            onset = self._show_flash(group)
            # A flash is announced only once it has been shown rightly, so the daemon never hears of another.
            if group and onset is not None:
                link.trial(onset, selection_id=selection_id, lit=group)
                n_announced += 1
            elif group and (n_unsteady := n_unsteady + 1) > n_announced + MAX_UNSTEADY:
                raise Spoiled(DROPPED)
            for _ in range(self._frames(self._gap) - 1):
                self._presenter.frame(self._draw)
        return self._presenter.await_outcome(selection_id, self._draw)

    def _show_flash(self, group: list[str]) -> float | None:
        """Up to the first dark frame. Gives its onset, or `None` if it began late or lasted too long."""
        presenter, lit = self._presenter, partial(self._draw, lit=dict.fromkeys(group, (WHITE, BLACK)))
        onset = presenter.frame(lit, marked=bool(group))
        check = FrameCheck(self._rate, presenter.display.time_before, onset)
        for _ in range(self._frames(self._flash) - 1):
            check.add(presenter.frame(lit, marked=bool(group)))
        check.add(presenter.frame(self._draw))
        return onset if check.is_steady else None

    def _frames(self, seconds: float) -> int:
        return max(1, round(seconds * self._rate))
