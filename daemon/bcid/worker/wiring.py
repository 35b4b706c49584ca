"""Refuses settings that would give a profile's amplifier other electrodes or another scale than its labels had."""

import math

from bcid.engine.jobs import Wiring
from bcid.errors import ConfigError
from bcid.preprocessing.electrodes import find, standard_name
from bcid.preprocessing.settings import StreamSettings
from bcid.preprocessing.units import MICROVOLTS_PER
from bcid.storage.store import Store

OTHER_AMPLIFIER = "If this is another amplifier, set stream.name to its name"


def check_wiring(store: Store, stream: StreamSettings) -> None:
    """Whether the old setting was wrong or the new one is, only the user knows. So nothing is converted."""
    wiring = _wiring_of(store)
    if stream.name not in (None, wiring.stream, wiring.stream_seen):
        return
    electrodes = [electrode for *_, electrode in wiring.inputs]
    for index, name, electrode in wiring.inputs:
        renamed = [new for old, new in stream.rename.items() if old == str(index) or find(old, [name or ""]) == 0]
        found = find(now := renamed[0] if renamed else name or "", electrodes)
        if bool(renamed) if found is None else electrodes[found] != electrode:
            raise ConfigError(
                f"its labels have the stream's input {name or index} as {electrode}, and stream.rename now makes that"
                f" {standard_name(now)}. {OTHER_AMPLIFIER}"
            )
    microvolts = MICROVOLTS_PER.get(stream.units, 1.0) if stream.units else wiring.declared_microvolts
    if stream.units != wiring.units and not math.isclose(microvolts, wiring.microvolts):
        raise ConfigError(
            f"its labels have one unit of the stream as {wiring.microvolts:g} µV, and stream.units now makes that"
            f" {microvolts:g} µV. {OTHER_AMPLIFIER}"
        )


def _wiring_of(store: Store) -> Wiring:
    if stored := store.fact("wiring"):
        return Wiring(**stored)
    # A store of version 1 has only the settings that it was last used with.
    before, channel_layout = StreamSettings(**store.fact("settings")["stream"]), store.channel_layout()
    sources = {standard_name(new): old for old, new in before.rename.items()}
    inputs: list[tuple[int | None, str | None, str]] = []
    for electrode in channel_layout.electrodes if channel_layout else ():
        source = sources.get(electrode, electrode)
        inputs.append((int(source), None, electrode) if source.isdecimal() else (None, source, electrode))
    microvolts = MICROVOLTS_PER.get(before.units or "", 1.0)
    return Wiring(before.name, None, inputs, before.units, microvolts, 1.0)
