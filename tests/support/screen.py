"""A virtual screen, and a user who reads it and presses keys."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pygame
import pytest
from bcid.tasks import cues, keyboard, screens, spelling
from bcid.tasks.canvas import Canvas
from bcid.tasks.presenter import Presenter


@contextmanager
def virtual_screen():
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    reading, writing = os.pipe()
    command = ["Xvfb", "-displayfd", str(writing), "-screen", "0", "480x270x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, pass_fds=[writing], stderr=subprocess.DEVNULL) as server:
        os.close(writing)
        try:
            with os.fdopen(reading) as pipe:
                yield f":{pipe.readline().strip()}"
        finally:
            server.terminate()


class User:
    """Runs a script, a generator, one step after each frame. The task's own pauses are cut short."""

    def __init__(self, monkeypatch):
        self.texts, self.is_marked, self.presenter, self.script = [], False, None, iter(())
        self.history = set()
        draw_text, show = Canvas.text, Presenter.show

        def text(canvas, words, *others, **named):
            self.texts.append(words)
            return draw_text(canvas, words, *others, **named)

        def show_and_act(presenter, draw, keys, marked=False):
            self.presenter, self.is_marked, self.texts = presenter, marked, []
            shown_at = show(presenter, draw, keys, marked)
            self.history.update(self.texts)
            next(self.script, None)
            return shown_at

        monkeypatch.setattr(Canvas, "text", text)
        monkeypatch.setattr(Presenter, "show", show_and_act)
        monkeypatch.setattr(screens, "READY_SECONDS", 0.2)
        monkeypatch.setattr(screens, "READING_SECONDS", 0.2)
        monkeypatch.setattr(cues, "REST_SECONDS", (0.05, 0.1))
        monkeypatch.setattr(spelling, "FEEDBACK_SECONDS", 0.1)
        monkeypatch.setattr(cues, "FEEDBACK_SECONDS", 0.02)
        monkeypatch.setattr(screens, "SIGNAL_EVERY", 0.1)
        monkeypatch.setattr(keyboard, "BETWEEN_SECONDS", 0.1)
        monkeypatch.setattr(cues, "BREAK_SECONDS", 0.2)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.texts
            yield

    def reads(self, words):
        yield from self.until(lambda: words in " ".join(self.texts))

    def sees_an_onset(self):
        yield from self.until(lambda: not self.is_marked)
        yield from self.until(lambda: self.is_marked)

    def drops_a_frame(self):
        """The next one comes a refresh late."""
        display = self.presenter.display
        display._appeared = lambda: type(display)._appeared(display) + 1 / 60
        yield
        del display._appeared

    def presses(self, key, upon=""):
        yield from self.reads(upon)
        yield
        pygame.event.post(pygame.Event(pygame.KEYDOWN, key=key, scancode=0))
        yield

    def answers(self, words, key):
        """Until they go, since a busy computer can make the daemon unready just as the key is pressed."""
        yield from self.reads(words)
        while words in " ".join(self.texts):
            yield from self.presses(key)
            yield

    @property
    def is_done(self):
        return next(self.script, "done") == "done"
