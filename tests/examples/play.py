"""Usage: play.py KEYS FOLDER APP [OPTION...]. Runs an app, presses keys, and saves a screenshot each second.

`left` or `right` is pressed in every frame. Other keys are typed once.
"""

import itertools
import runpy
import sys
from pathlib import Path

import pygame

_, keys, folder, *sys.argv = sys.argv
frames, flip = itertools.count(), pygame.display.flip


def flip_and_press():
    flip()
    frame = next(frames)
    for name in [keys] if keys in ("left", "right") else keys if frame == 0 else ():
        pygame.event.post(pygame.Event(pygame.KEYDOWN, key=pygame.key.key_code(name), unicode=name))
    if frame % 60 == 0:
        pygame.image.save(pygame.display.get_surface(), Path(folder, f"{frame // 60:03}.tga"))


pygame.display.flip = flip_and_press
sys.path.insert(0, str(Path(sys.argv[0]).parent))
runpy.run_path(sys.argv[0], run_name="__main__")
