"""What the two apps share: their options, a window, and a daemon that is either real or simulated."""

import argparse
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pygame
from bcid.client import BcidError, Client
from bcid.protocol import DEFAULT_COMMANDS, DEFAULT_EVENTS

WIDTH, HEIGHT = 960, 720
BACKGROUND, PANEL, DIM, BRIGHT = "#12161d", "#232a36", "#8793a6", "#f4f6fa"
ACCENT, GOOD, BAD = "#58a6ff", "#4cc38a", "#f0883e"

Event = dict[str, Any]


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    group = parser.add_argument_group("a real daemon and person")
    group.add_argument("--real", action="store_true", help="connect to a running daemon, and simulate nothing")
    group.add_argument("--commands", default=DEFAULT_COMMANDS, metavar="ADDRESS")
    group.add_argument("--events", default=DEFAULT_EVENTS, metavar="ADDRESS")
    group.add_argument("--server-key", metavar="FILE", help="the daemon's .key file")
    group.add_argument("--client-key", metavar="FILE", help="this machine's .key_secret file")
    return parser


class Stage:
    def __init__(self, title: str, client: Client, person: Any, person_time: Callable[[], float]) -> None:
        self.client, self.person, self.person_time = client, person, person_time
        """`person` is the simulated one, or `None`."""
        self.status = client.status()
        self.screen = pygame.display.set_mode((WIDTH, HEIGHT), pygame.SCALED | pygame.RESIZABLE)
        pygame.display.set_caption(title)
        self._fonts = {size: pygame.font.Font(None, size) for size in (24, 32, 44, 64)}
        self._pace = pygame.time.Clock()

    def frame(self, draw: Callable[[], None]) -> float:
        """Shows one frame, and gives the time at which it appeared."""
        self._pace.tick(60)
        self.screen.fill(BACKGROUND)
        draw()
        status = self.status
        source = "Simulated EEG" if self.person else f"Profile {status['profile']}"
        if status["stream"] == "live":
            self.text(f"{source}   |   labels: {status['n_labels']}   |   Esc quits", HEIGHT - 22, 24, DIM)
        else:
            self.text(status["message"], HEIGHT - 22, 24, BAD)
        pygame.display.flip()
        return self.client.clock()

    def key_presses(self) -> Iterator[pygame.Event]:
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                sys.exit()
            if event.type == pygame.KEYDOWN:
                yield event

    def events(self) -> Iterator[Event]:
        for event in self.client.events():
            if event["type"] == "status":
                self.status = event
            elif event["type"] == "command_failed":
                print(f"bcid refused a {event['command']['type']} command: {event['message']}", file=sys.stderr)
            yield event

    def text(self, words: str, y: float, size: int = 32, colour: str = BRIGHT, x: float = WIDTH / 2) -> None:
        image = self._fonts[size].render(words, True, colour)
        self.screen.blit(image, image.get_rect(center=(x, y)))


@contextmanager
def open_stage(title: str, options: argparse.Namespace, settings: dict[str, Any]) -> Iterator[Stage]:
    """Unless `--real` is given, runs a daemon with these settings, and a simulated amplifier."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        if options.real:
            keys = {"server_key": options.server_key, "client_key": options.client_key}
            try:
                client = stack.enter_context(Client(options.commands, options.events, **keys))
            except (OSError, ValueError, BcidError) as error:
                sys.exit(str(error))
            person, person_time = None, client.clock
        else:
            from bcid.simulation.amplifier import Amplifier
            from bcid.simulation.eeg import SimulatedEeg
            from bcid.simulation.sandbox import await_stream, sandbox

            print("Starting a daemon and a simulated amplifier...", file=sys.stderr)
            person, daemon = SimulatedEeg(strength=2), stack.enter_context(sandbox(settings))
            person_time = stack.enter_context(Amplifier(person, daemon.stream)).now
            client = stack.enter_context(daemon.client())
            await_stream(client)
        if (paradigm := client.status()["paradigm"]) != settings["paradigm"]:
            sys.exit(f"This app needs a daemon for {settings['paradigm']}, and that one runs {paradigm}.")
        pygame.display.init()
        pygame.font.init()
        stack.callback(pygame.quit)
        yield Stage(title, client, person, person_time)
