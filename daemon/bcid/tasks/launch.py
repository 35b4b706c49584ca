"""Opens what a task needs, real or simulated, runs it, and closes it all again."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bcid import client
from bcid.config.schema import Config
from bcid.errors import BcidError
from bcid.tasks import screens
from bcid.tasks.display import Display, DisplayOptions, SimulatedDisplay
from bcid.tasks.fonts import Fonts
from bcid.tasks.link import Link
from bcid.tasks.presenter import Presenter, Quit, Viewer
from bcid.tasks.runner import Runner, Task
from bcid.tasks.timing import PLAIN_RATE

CONNECT_SECONDS = 15.0
"""The daemon may have been started a moment ago."""
CLOSE_SECONDS = 5.0


@dataclass(frozen=True)
class Launch:
    config: Config
    folder: Path
    """The configuration's."""
    addresses: dict[str, Any]
    display: DisplayOptions
    say: Callable[[str], None]
    font: Path | None = None
    simulate: bool = False
    flicker_accepted: bool = False

    def task(self, make: Callable[[Presenter, Link], Task], profile: str | None) -> None:
        fonts, viewer = Fonts(self.font), None
        try:
            with ExitStack() as stack:
                if self.simulate:
                    from bcid.tasks.simulated import simulated_lab

                    self.say("Starting a daemon and a simulated person. Nothing is kept.")
                    link, viewer = stack.enter_context(simulated_lab(self.config, self.folder))
                else:
                    bci = stack.enter_context(client.Client(**self.addresses, timeout=CONNECT_SECONDS))
                    if profile and bci.status()["profile"] != profile:
                        bci.session(profile)
                    link, bci.timeout = Link(bci), CLOSE_SECONDS
                presenter = stack.enter_context(self._presenting(fonts, link.client.clock, link, viewer))
                Runner(presenter, link, lambda: make(presenter, link), self.say).run(self.flicker_accepted)
        except client.BcidError as refusal:
            raise BcidError(f"the daemon refused a command: {refusal}") from None

    def delay(self, channel: str, n_flashes: int) -> None:
        from bcid.io.lsl import configure_lsl, local_clock
        from bcid.tasks.delay import Delay, flash_patch, recording_photodiode

        fonts, stream, viewer = Fonts(self.font), self.config.stream, None
        with ExitStack() as stack, suppress(Quit):
            if self.simulate:
                from bcid.tasks.simulated import simulated_photodiode

                self.say("The photodiode is simulated, so the result says nothing about this display.")
                stream, viewer = stack.enter_context(simulated_photodiode(channel))
            configure_lsl(stream)
            photodiode = stack.enter_context(recording_photodiode(stream, channel))
            presenter = stack.enter_context(self._presenting(fonts, local_clock, None, viewer))
            screens.measure_display(presenter)
            presenter.display.refresh.require_timing()
            if not self.flicker_accepted:
                screens.warn_of_epilepsy(presenter)
            texts = ["Fix the photodiode on the black patch at the left edge, and shield it from other light."]
            screens.await_space(presenter, screens.page("Display and amplifier delay", texts, "Press Space to start"))
            onsets = flash_patch(presenter, n_flashes)
            delay = Delay(photodiode.delays(onsets, stream.rate), n_flashes, n_flashes - len(onsets))
            figures, notes = delay.summary(presenter.display.refresh.rate)
            for line in (*map(str, figures), *notes):
                self.say(line)
            screens.await_space(presenter, screens.summary(figures, notes))

    @contextmanager
    def _presenting(
        self, fonts: Fonts, clock: Callable[[], float], link: Link | None, viewer: Viewer | None
    ) -> Iterator[Presenter]:
        rate = link.settings.stimuli.get("frame_rate", PLAIN_RATE) if link else PLAIN_RATE
        with SimulatedDisplay(self.display, clock, rate) if viewer else Display(self.display, clock) as display:
            presenter = Presenter(display, fonts, link, viewer)
            # Ctrl-C and a stop take effect between two frames, as closing the window does.
            handlers = {
                number: signal.signal(number, lambda *_: setattr(presenter, "is_closing", True))
                for number in (signal.SIGINT, signal.SIGTERM)
            }
            try:
                yield presenter
            finally:
                for number, handler in handlers.items():
                    signal.signal(number, handler)
