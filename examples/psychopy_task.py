"""Cued left/right trials in PsychoPy, for a running daemon. Copy bcid's client.py beside this file."""

import random

from client import Client
from psychopy import core, visual

N_TRIALS = 20

window = visual.Window(units="height")
text = visual.TextStim(window, height=0.1)
cues = {}


def announce(cue: str) -> None:
    cues[bci.trial()] = cue


def show(words: str, seconds: float) -> None:
    text.text, end = words, core.getTime() + seconds
    while core.getTime() < end:
        text.draw()
        window.flip()
        for event in bci.events():
            if event.get("trial_id") not in cues:
                continue
            if event["type"] == "prediction":
                text.text = f"decoded: {event['label']}"
            elif event["type"] == "label_request":
                bci.label(event["trial_id"], cues[event["trial_id"]])


# For a daemon on a second PC, add its addresses, server_key="bcid.key" and client_key="stimulus.key_secret".
with Client(clock=core.getTime) as bci:
    trial_seconds = bci.status()["window"][1] + 1
    for cue in random.sample(["left", "right"] * (N_TRIALS // 2), N_TRIALS):
        show("+", 1.5)
        window.callOnFlip(announce, cue)  # So that the onset is the flip that shows the cue.
        show(cue, trial_seconds)
window.close()
