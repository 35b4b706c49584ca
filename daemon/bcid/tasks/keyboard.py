"""The SSVEP or c-VEP keyboard: every key flickers in its own way until the daemon has decided."""

from functools import partial

from bcid.errors import BcidError
from bcid.paradigms.cvep.codes import shifts
from bcid.tasks.flicker import grey_levels
from bcid.tasks.link import Link, Message
from bcid.tasks.presenter import DROPPED, Presenter, Spoiled
from bcid.tasks.spelling import Spelling, SpellingOptions
from bcid.tasks.text.layout import Key, Layout, default_layout
from bcid.tasks.timing import FrameCheck, Refresh

INK = (40, 120, 235)
"""Legible on black and on white."""
MARK_SECONDS, BETWEEN_SECONDS = 0.1, 0.4
MAX_MENU = 5
"""With up to so many classes, each key is by default named after its own."""
PHASE_CUES = 10


def menu_layout(classes: list[str]) -> Layout:
    keys = tuple(Key(name, name, "word", f"{name} ") for name in classes)
    width = len(keys) if len(keys) <= 3 else (len(keys) + 1) // 2
    return Layout((tuple(keys[start : start + width] for start in range(0, len(keys), width)),))


def assign_classes(key_ids: list[str], classes: list[str]) -> dict[str, str]:
    """A key gets the class of its own name if there is one, so that the monitor and the report agree with it."""
    if len(key_ids) > len(classes):
        raise BcidError(f"the layout has {len(key_ids)} keys, but the daemon has stimuli for only {len(classes)}")
    free, found = list(classes), {}
    for key_id in key_ids:
        if same := [name for name in free if name.casefold() == key_id.strip("[]").casefold()]:
            found[key_id] = free.pop(free.index(same[0]))
    return found | dict(zip((key_id for key_id in key_ids if key_id not in found), free, strict=False))


class Keyboard(Spelling):
    title = "Flicker keyboard"
    how = "Look at the middle of your key, and keep your eyes on it until the flicker stops."

    def __init__(self, presenter: Presenter, link: Link, options: SpellingOptions) -> None:
        self._stimuli = stimuli = link.settings.stimuli
        flickering = stimuli.get("codes") or stimuli.get("frequencies") or ()
        if not (classes := [name for name in link.settings.roles if name in flickering]):
            raise BcidError(f"keyboard needs an SSVEP or c-VEP daemon, and this one runs {link.settings.paradigm}")
        layout = options.layout or (menu_layout(classes) if len(classes) <= MAX_MENU else default_layout(len(classes)))
        self._classes = assign_classes([key.id for key in layout.keys], classes)
        super().__init__(presenter, link, options, layout)
        self._levels: list[tuple[int, ...]] = []

    def _needed_cues(self) -> int:
        stimuli = self._stimuli
        if codes := stimuli.get("codes"):
            return int(len(shifts(list(codes.values()), stimuli["frame_rate"], self._link.settings.window[1])) > 1)
        return PHASE_CUES if stimuli["phases"] else 0

    def _cue_order(self) -> list[str]:
        frequencies = self._stimuli.get("frequencies", {})
        return sorted(self._classes, key=lambda key_id: frequencies.get(self._classes[key_id], 0))

    def _definition(self) -> Message:
        return {"classes": self._classes}

    def fit(self, refresh: Refresh) -> None:
        super().fit(refresh)
        settings = self._link.settings
        levels = grey_levels(settings.paradigm, settings.stimuli, settings.window[1], refresh.rate)
        self._levels = list(zip(*(levels[name] for name in self._classes.values()), strict=True))

    def _stimulate(self, selection_id: str) -> Message:
        presenter, link = self._presenter, self._link
        for _ in range(link.settings.max_trials):
            if link.outcome(selection_id):
                break
            self._flicker(selection_id)
            presenter.wait(BETWEEN_SECONDS, self._draw, lambda: link.outcome(selection_id))
        return presenter.await_outcome(selection_id, self._draw)

    def _flicker(self, selection_id: str) -> None:
        """One trial. It is announced at its first frame, so that the daemon can decide early."""
        presenter, link = self._presenter, self._link
        onset = self._show_frame(0)
        check = FrameCheck(self._rate, presenter.display.time_before, onset)
        trial_id = link.trial(onset, selection_id=selection_id)
        for frame in range(1, len(self._levels)):
            if not check.is_steady or link.outcome(trial_id):
                break
            if link.outcome(selection_id):  # The trial before has decided it after all.
                link.store("discard", trial_id=trial_id, session=link.status["session"])
                return
            check.add(self._show_frame(frame))
        if not check.is_steady:
            raise Spoiled(DROPPED)
        presenter.await_outcome(trial_id, self._draw)

    def _show_frame(self, frame: int) -> float:
        lit = {key_id: ((grey,) * 3, INK) for key_id, grey in zip(self._classes, self._levels[frame], strict=True)}
        return self._presenter.frame(partial(self._draw, lit=lit), marked=frame < MARK_SECONDS * self._rate)
