"""The window: it shows frames, says when each appeared, and reports what the user does."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import pygame

from bcid.errors import BcidError
from bcid.tasks.timing import PLAIN_RATE, Refresh, measure_refresh

WINDOW_SIZE = (1280, 720)
MAX_HEIGHT = 1440
"""A larger picture takes too long to draw, so the graphics card enlarges a smaller one."""
SETTLE_SECONDS, MEASURE_SECONDS = 0.7, 2.0
CATCH_UP_SECONDS = 1.0
KEYS = {
    pygame.K_SPACE: "space",
    pygame.K_ESCAPE: "escape",
    pygame.K_y: "y",
    pygame.K_r: "r",
    pygame.K_n: "n",
}
POSITIONS = {pygame.KSCAN_Y: "y", pygame.KSCAN_R: "r", pygame.KSCAN_N: "n"}
"""For keyboards without Latin letters."""


@dataclass(frozen=True)
class DisplayOptions:
    index: int = 0
    windowed: bool = False
    patch: bool = False
    """Whether to show a patch for a photodiode."""


class Display:
    """A context manager. Frames are drawn without a break, so that the driver's queue adds the same delay to each."""

    vsync = True

    def __init__(self, options: DisplayOptions, clock: Callable[[], float] = time.perf_counter) -> None:
        self.options, self.clock = options, clock
        self.refresh = Refresh(PLAIN_RATE, "it has not been measured")
        self.time = self.time_before = clock()
        """When the latest frame appeared, and the one before it."""
        self._is_minimized = self._is_unfocused = self._is_measuring = False

    def __enter__(self) -> Self:
        os.environ.setdefault("SDL_WINDOWS_DPI_AWARENESS", "permonitorv2")
        try:
            pygame.display.init()
            pygame.font.init()
            self._open()
        except BaseException as error:
            pygame.quit()
            if isinstance(error, pygame.error):
                raise BcidError(f"cannot open a window: {error}") from None
            raise
        return self

    def __exit__(self, *_: object) -> None:
        pygame.quit()

    def _open(self) -> None:
        sizes, index = pygame.display.get_desktop_sizes(), self.options.index
        if pygame.display.get_driver() == "offscreen" and not os.environ.get("SDL_VIDEODRIVER"):
            raise BcidError("there is no screen to draw on. Run the task in a desktop session")
        if index >= len(sizes):
            found = ", ".join(f"{number} ({width} x {height})" for number, (width, height) in enumerate(sizes))
            raise BcidError(f"--display {index}: there is no such display, only {found}")
        self._is_only_display = len(sizes) == 1
        shrink = 1 if self.options.windowed else -(-sizes[index][1] // MAX_HEIGHT)
        size = WINDOW_SIZE if self.options.windowed else (sizes[index][0] // shrink, sizes[index][1] // shrink)
        flags = pygame.FULLSCREEN * (not self.options.windowed) | pygame.SCALED * (self.vsync or shrink > 1)
        self.surface = pygame.display.set_mode(size, flags, display=index, vsync=self.vsync)
        pygame.display.set_caption("bcid")
        pygame.mouse.set_visible(self.options.windowed)
        pygame.key.stop_text_input()  # An input method would take the keys.

    @property
    def may_be_covered(self) -> bool:
        """With a second display, a window that has the keyboard is taken to be the operator's, on that one."""
        return self._is_minimized or (self._is_unfocused and self._is_only_display)

    def flip(self) -> float:
        pygame.display.flip()
        self.time_before, self.time = self.time, self._appeared()
        return self.time

    def _appeared(self) -> float:
        if self.refresh.problem and not self._is_measuring:
            time.sleep(max(0.0, self.time + 0.9 / PLAIN_RATE - self.clock()))
        return self.clock()

    def measure(self, frame: Callable[[], float]) -> None:
        """`frame` shows one and gives its time."""
        self._is_measuring, flips = True, [frame()]
        try:
            while flips[-1] < flips[0] + SETTLE_SECONDS:
                flips.append(frame())
            flips = flips[-1:]
            while flips[-1] < flips[0] + MEASURE_SECONDS or len(flips) < 10:
                flips.append(frame())
        finally:
            self._is_measuring = False
        self.refresh = measure_refresh(flips, pygame.display.get_current_refresh_rate())

    def inputs(self) -> list[str]:
        """Keys that went down, `close` and `unfocused`. A key that is held counts once."""
        found = []
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                found.append("close")
            elif event.type == pygame.KEYDOWN:
                by_position = POSITIONS.get(event.scancode) if event.key > 127 else None
                found += filter(None, [KEYS.get(event.key, by_position)])
            elif event.type == pygame.WINDOWFOCUSLOST:
                found.append("unfocused")
                self._is_unfocused = True
            elif event.type == pygame.WINDOWFOCUSGAINED:
                self._is_unfocused = False
            elif event.type in (pygame.WINDOWMINIMIZED, pygame.WINDOWHIDDEN):
                self._is_minimized = True
            elif event.type in (pygame.WINDOWRESTORED, pygame.WINDOWMAXIMIZED, pygame.WINDOWSHOWN):
                self._is_minimized = False
        return found


class SimulatedDisplay(Display):
    """The simulated person's screen, which refreshes at exactly `rate`, whatever real one shows a copy of it.

    Its time waits for a frame that is late, as does the simulated amplifier, and then catches up. So a busy computer
    drops frames only once it is far behind.
    """

    vsync = False

    def __init__(self, options: DisplayOptions, clock: Callable[[], float], rate: float) -> None:
        super().__init__(options, clock)
        self.refresh = Refresh(rate)

    def _appeared(self) -> float:
        due, now = self.time + 1 / self.refresh.rate, self.clock()
        time.sleep(max(0.0, due - now))
        return due if now < due + CATCH_UP_SECONDS else now

    def measure(self, frame: Callable[[], float]) -> None:
        frame()
