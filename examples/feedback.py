"""A cued left/right motor imagery task with feedback.

Press an arrow key when the cue appears, and the simulated person imagines moving that hand.
The app answers the daemon's label requests by itself: with your key or, for a real person, with the cue.
"""

import itertools
import math
import random
import sys
from collections.abc import Callable

import pygame
from stage import ACCENT, BAD, BRIGHT, DIM, GOOD, PANEL, WIDTH, Stage, make_parser, open_stage

SIDES = {"left": -1, "right": 1}
KEYS = {pygame.K_LEFT: "left", pygame.K_RIGHT: "right"}
SETTINGS = {
    "paradigm": "motor_imagery",
    "classes": {side: side for side in SIDES},
    "trial": {"start": 0.8, "stop": 2.4},
}
REST_SECONDS, FEEDBACK_SECONDS, PATIENCE = 1.0, 1.5, 6.0
MIDDLE, TRACK, REACH = WIDTH // 2, 430, 360


class Task:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.answers: dict[str, str | None] = {}
        self.results: list[bool] = []
        self.reset()

    def reset(self) -> None:
        self.cue = self.trial_id = self.imagining = self.verdict = None
        self.ball = self.goal = 0.0
        self.cue_ends, self.note = -math.inf, ""

    def run_trial(self, cue: str) -> None:
        stage = self.stage
        self.reset()
        self.wait(REST_SECONDS)
        self.cue = cue
        onset = stage.frame(self.draw)
        self.trial_id, self.cue_ends = stage.client.trial(onset), onset + stage.status["window"][1]
        self.answers[self.trial_id] = None if stage.person else cue
        self.wait(stage.status["window"][1] + PATIENCE, until=lambda: self.verdict)
        self.verdict = self.verdict or ("No answer from the daemon", BAD)
        print(f"Cued {cue}, meant {self.answers[self.trial_id]}. {self.verdict[0]}", flush=True)
        self.wait(FEEDBACK_SECONDS)

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        stage = self.stage
        end = stage.client.clock() + seconds
        while (now := stage.frame(self.draw)) < end and not until():
            for key in stage.key_presses():
                if stage.person and key.key in KEYS and now < self.cue_ends and not self.imagining:
                    self.imagining = self.answers[self.trial_id] = KEYS[key.key]
                    stage.person.imagine(self.imagining, stage.person_time(), self.cue_ends - now)
            for event in stage.events():
                self.handle(event)
            self.ball += 0.15 * (self.goal - self.ball)

    def handle(self, event: dict) -> None:
        trial_id = event.get("trial_id")
        if trial_id not in self.answers:
            return
        if event["type"] == "label_request" and self.answers[trial_id]:
            self.stage.client.label(trial_id, self.answers[trial_id])
            self.note = f"The daemon asked what was meant, and was told: {self.answers[trial_id]}."
        elif event["type"] == "label_request":
            self.stage.client.skip(trial_id)
        elif event["type"] == "trial_rejected" and trial_id == self.trial_id:
            self.verdict = f"Rejected: {event['reason']}", BAD
        elif event["type"] == "prediction" and trial_id == self.trial_id:
            self.goal = event["proba"]["right"] - event["proba"]["left"]
            self.results.append(event["label"] == self.cue)
            words = f"Decoded {event['label']}, {event['proba'][event['label']]:.0%}"
            self.verdict = words, GOOD if self.results[-1] else BAD

    def draw(self) -> None:
        stage, screen = self.stage, self.stage.screen
        stage.text(f"On target: {sum(self.results)} of {len(self.results)}", 50, 44)
        for place, hit in enumerate(shown := self.results[-30:]):
            pygame.draw.aacircle(screen, GOOD if hit else BAD, (MIDDLE + 24 * place - 12 * (len(shown) - 1), 95), 7)
        if self.cue:
            arrow = [(-90, -22), (20, -22), (20, -60), (100, 0), (20, 60), (20, 22), (-90, 22)]
            points = [(MIDDLE + SIDES[self.cue] * x, 250 + y) for x, y in arrow]
            pygame.draw.polygon(screen, DIM if self.verdict else ACCENT, points)
        else:
            for size in ((56, 6), (6, 56)):
                pygame.draw.rect(screen, DIM, pygame.Rect((0, 0), size).move_to(center=(MIDDLE, 250)))
        pygame.draw.rect(screen, PANEL, (MIDDLE - REACH, TRACK - 6, 2 * REACH, 12))
        for side, sign in SIDES.items():
            pygame.draw.aacircle(screen, PANEL, (MIDDLE + sign * REACH, TRACK), 46)
            pygame.draw.aacircle(screen, ACCENT if side == self.cue else DIM, (MIDDLE + sign * REACH, TRACK), 46, 4)
        colour = self.verdict[1] if self.verdict else BRIGHT
        pygame.draw.aacircle(screen, colour, (MIDDLE + self.ball * REACH, TRACK), 28)
        prompt = f"Imagine moving your {self.cue} hand" if self.cue else "Relax"
        stage.text(self.verdict[0] if self.verdict else prompt, 540, 44, colour)
        if stage.person and self.cue and not self.verdict:
            doing = f"The simulated person imagines the {self.imagining} hand."
            stage.text(doing if self.imagining else "Press an arrow key to steer the simulated person.", 595, 32, DIM)
        else:
            stage.text(self.note, 595, 32, DIM)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--trials", type=int, help="stop after this many")
    options = parser.parse_args()
    with open_stage("bcid: left or right", options, SETTINGS) as stage:
        if not set(SIDES) <= set(stage.status["classes"]):
            sys.exit("This app needs a daemon with the classes left and right.")
        task = Task(stage)
        cues = (cue for _ in itertools.count() for cue in random.sample(2 * list(SIDES), 4))
        for cue in itertools.islice(cues, options.trials):
            task.run_trial(cue)


if __name__ == "__main__":
    main()
