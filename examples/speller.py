"""A 6 by 6 P300 speller. It flashes several times a second, which can harm people with photosensitive epilepsy.

It calibrates on a word that it shows. Then type, and the simulated person attends to each of your letters in turn.
With a real person, the keyboard only answers when the daemon asks which letter was meant.
"""

import random
import string
from collections import deque
from collections.abc import Callable

import pygame
from stage import ACCENT, BAD, BRIGHT, DIM, GOOD, PANEL, WIDTH, Stage, make_parser, open_stage

SPACE, DELETE = "_", "<"
OPTIONS = [*string.ascii_uppercase, *"123456.?", SPACE, DELETE]
GROUPS = [OPTIONS[6 * i : 6 * i + 6] for i in range(6)] + [OPTIONS[i::6] for i in range(6)]
SETTINGS = {"paradigm": "p300", "classes": {"nontarget": "nontarget", "target": "target"}}
LIT_SECONDS, DARK_SECONDS, PAUSE_SECONDS, ANSWER_SECONDS, PATIENCE = 0.09, 0.05, 1.5, 10.0, 6.0
COPY_ROUNDS, MAX_ROUNDS = 6, 15
CELL, TOP = 80, 175


class Speller:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.typed: deque[str] = deque()
        self.lit: list[str] = []
        self.text = self.prompt = ""
        self.marked: tuple[str | None, str] = None, ACCENT
        self.selection_id = self.ended = None

    def copy(self, word: str) -> None:
        for place, letter in enumerate(word):
            self.text, self.prompt = word[: place + 1], f"Calibrating: count the flashes of {letter}"
            self.select(letter, COPY_ROUNDS, label=letter, confidence=1.0)
        self.text = ""

    def spell_one(self) -> None:
        meant = None
        self.prompt = "Choose a letter, and count its flashes"
        if self.stage.person:
            self.prompt = "Type a few letters for the simulated person to spell"
            self.wait(float("inf"), until=lambda: self.typed)
            meant = self.typed.popleft()
            self.prompt = f"The simulated person attends to {meant}"
        ended = self.select(meant, MAX_ROUNDS)
        if not ended or not ended["choice"]:
            self.prompt = "No choice was made"
            self.wait(PAUSE_SECONDS)
            return
        choice = ended["choice"]
        self.text = self.text[:-1] if choice == DELETE else self.text + choice
        self.marked = choice, GOOD if ended["reason"] == "confident" else BAD
        self.prompt = f"{choice} after {ended['n_trials']} flashes, with probability {ended['proba'][choice]:.1%}"
        print(self.prompt, flush=True)
        self.wait(PAUSE_SECONDS)
        if ended["should_query"]:
            self.answer(meant)

    def answer(self, meant: str | None) -> None:
        if meant is None:
            self.typed.clear()
            self.prompt = "Which letter was meant? Type it, or wait"
            self.wait(ANSWER_SECONDS, until=lambda: self.typed)
            meant = self.typed.popleft() if self.typed else None
        if meant is None:
            self.stage.client.skip(selection_id=self.selection_id)
        else:
            self.stage.client.label(selection_id=self.selection_id, label=meant)

    def select(self, meant: str | None, n_rounds: int, **fields: object) -> dict | None:
        """Flashes until the daemon has decided, and gives its event."""
        stage = self.stage
        self.marked, self.ended = (meant, ACCENT), None
        self.wait(PAUSE_SECONDS)
        self.selection_id = stage.client.selection(OPTIONS, max_trials=n_rounds * len(GROUPS), **fields)
        for group in (group for _ in range(n_rounds) for group in random.sample(GROUPS, len(GROUPS))):
            self.lit = group
            onset = stage.frame(self.draw)
            if stage.person and meant in group:
                stage.person.notice(stage.person_time())
            stage.client.trial(onset, selection_id=self.selection_id, lit=group)
            self.wait(LIT_SECONDS)
            self.lit = []
            self.wait(DARK_SECONDS)
            if self.ended:
                break
        stage.client.send("finish", selection_id=self.selection_id)
        self.wait(PATIENCE, until=lambda: self.ended)
        self.marked = None, ACCENT
        return self.ended

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        stage = self.stage
        end = stage.client.clock() + seconds
        while stage.frame(self.draw) < end and not until():
            for key in stage.key_presses():
                letter = {pygame.K_SPACE: SPACE, pygame.K_BACKSPACE: DELETE}.get(key.key, key.unicode.upper())
                if letter in OPTIONS:
                    self.typed.append(letter)
            for event in stage.events():
                if event["type"] == "selection" and event["selection_id"] == self.selection_id:
                    self.ended = event

    def draw(self) -> None:
        stage = self.stage
        pygame.draw.rect(stage.screen, PANEL, (120, 20, WIDTH - 240, 64), border_radius=10)
        stage.text(self.text[-18:], 54, 64)
        stage.text(self.prompt, 112, 32, DIM)
        for index, option in enumerate(OPTIONS):
            centre = WIDTH // 2 + (index % 6 - 2.5) * CELL, TOP + index // 6 * CELL
            box = pygame.Rect(0, 0, CELL - 8, CELL - 8).move_to(center=centre)
            is_lit = option in self.lit
            pygame.draw.rect(stage.screen, BRIGHT if is_lit else PANEL, box, border_radius=10)
            if option == self.marked[0]:
                pygame.draw.rect(stage.screen, self.marked[1], box, 4, border_radius=10)
            stage.text(option, box.centery + 2, 64 if is_lit else 44, PANEL if is_lit else DIM, box.centerx)
        if stage.person and self.typed:
            stage.text(f"Still to spell: {''.join(self.typed)[:30]}", 650, 32, ACCENT)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--copy", default="BCI", type=str.upper, metavar="WORD", help="to calibrate on (default: BCI)")
    parser.add_argument("--letters", type=int, default=10_000, help="stop after this many free ones")
    options = parser.parse_args()
    if not set(options.copy) <= set(OPTIONS):
        parser.error(f"--copy takes only these: {''.join(OPTIONS)}")
    with open_stage("bcid: speller", options, SETTINGS) as stage:
        speller = Speller(stage)
        speller.copy(options.copy)
        for _ in range(options.letters):
            speller.spell_one()


if __name__ == "__main__":
    main()
