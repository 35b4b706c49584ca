"""The engine for commands that give every label, or none."""

from dataclasses import replace

from bcid.active_learning.gate import Plan
from bcid.adapters.store import Store
from bcid.engine.recipe import Recipe
from bcid.offline.rig import Rig


def quiet_rig(recipe: Recipe, store: Store | None = None, name: str = "offline", lasting: bool = False) -> Rig:
    """A `Rig` that asks for no label, and does not judge the calibration."""
    return Rig(replace(recipe, stopping_rule=None), store, name, Plan(labels=0, trials=0), lasting)
