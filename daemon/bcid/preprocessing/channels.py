"""Which of a stream's channels are electrodes, which is the trigger, and what they are called."""

import re
from collections.abc import Sequence

from bcid.errors import ConfigError
from bcid.preprocessing.description import StreamDescription
from bcid.preprocessing.electrodes import find, unique_names
from bcid.preprocessing.settings import StreamSettings

SPENT_TRIGGER = "trigger, already read"
"""The type of a trigger channel whose events are among a recording's markers."""

_TRIGGER_TYPES = {"stim", "trigger", "triggers", "trig", "trg", "marker", "markers", "event", "events"}
_TRIGGER_NAME = re.compile(
    r"(status|sti|stim|trg|trig|triggers?|markers?|markervalue|events?)[\s_-]*\d*", re.IGNORECASE
)
_OTHER_NAME = re.compile(
    r"(ex|exg|erg|gsr|bip)[\s_-]*\d+|(time|sample|packet|package|index|seq)[\s_-]*(stamps?|index|num\w*|id)?"
    r"|(acc|gyr|mag|batt|temp|resp|ppg|plet|interpolate|valid|marker|impedance|cq[\s_.]|raw_cq).*"
    r"|.*(aux|counter|eog|ecg|ekg|emg).*",
    re.IGNORECASE,
)


class ChannelTable:
    """A stream's channels under their final names."""

    def __init__(self, description: StreamDescription, stream: StreamSettings) -> None:
        self._description, self._stream = description, stream
        self._original = self.names = unique_names(description.labels)
        labels = list(description.labels)
        for old, new in stream.rename.items():
            labels[self._index(int(old) if old.isdecimal() else old, "stream.rename")] = new
        self.names = unique_names(labels)
        self._labels = labels
        for new in stream.rename.values():
            if find(new, self.names) is None:
                raise ConfigError(f"stream.rename: two channels would be named {new!r}")

    def triggers(self) -> list[int]:
        """The channels that carry event codes, the likeliest first."""
        if self._stream.trigger is not None:
            return [self._index(self._stream.trigger, "stream.trigger")]
        chosen = {self._index(channel, "stream.channels") for channel in self._stream.channels or ()}
        found = [index for index in range(len(self.names)) if self._is_trigger(index) and index not in chosen]
        if self._stream.trigger_mask and not found:
            raise ConfigError(
                f"stream.trigger_mask: there is no trigger channel among {self._listing()};"
                " name it with stream.trigger, or leave the mask out"
            )
        # Beside its codes, an amplifier may send their running number, which is a marker by type alone.
        return sorted(found, key=lambda index: not _TRIGGER_NAME.fullmatch(self.names[index]))

    def electrodes(self, reference: Sequence[str], required: Sequence[str] | None) -> list[int]:
        """The chosen channels and the reference's, or those that a profile requires, in its order."""
        chosen = self._chosen()
        extra = [self._index(name, "preprocessing.reference") for name in reference]
        chosen += [index for index in dict.fromkeys(extra) if index not in chosen]
        if required is None:
            if not chosen:
                raise ConfigError(f"the stream has no EEG channel among {self._listing()}; set stream.channels")
            return chosen
        found = [find(name, self.names) for name in required]
        if missing := [name for name, index in zip(required, found, strict=True) if index is None]:
            raise ConfigError(f"the stream lacks the profile's {', '.join(missing)}; it has {self._listing()}")
        picks = [index for index in found if index is not None]
        by_position = not all(self._labels[index].strip() for index in picks)
        if (self._stream.channels or by_position) and set(picks) != set(chosen):
            raise ConfigError(
                f"the profile was made with {', '.join(required)},"
                f" but stream.channels now gives {', '.join(self.names[index] for index in chosen)}"
            )
        return picks

    def _chosen(self) -> list[int]:
        if self._stream.channels:
            chosen = [self._index(channel, "stream.channels") for channel in self._stream.channels]
            if len(set(chosen)) < len(chosen):
                raise ConfigError("stream.channels: a channel is listed twice")
            if self._stream.trigger is not None and self.triggers()[0] in chosen:
                raise ConfigError("stream.trigger: it is also among stream.channels")
            return chosen
        triggers = self.triggers()
        candidates = [
            index
            for index, label in enumerate(self._labels)
            if index not in triggers and not self._is_trigger(index) and not _OTHER_NAME.fullmatch(label.strip())
        ]
        # Some programs give every channel a wrong type, so types only count where they leave something.
        kinds = self._description.types
        return [index for index in candidates if kinds[index].strip().lower() in ("eeg", "")] or candidates

    def _is_trigger(self, index: int) -> bool:
        kind = self._description.types[index].strip().lower()
        return kind in (*_TRIGGER_TYPES, SPENT_TRIGGER) or bool(_TRIGGER_NAME.fullmatch(self._labels[index].strip()))

    def _index(self, channel: int | str, key: str) -> int:
        if isinstance(channel, int):
            if channel >= len(self.names):
                raise ConfigError(f"{key}: no channel {channel}; the stream's are 0 to {len(self.names) - 1}")
            return channel
        for names in (self.names, self._original):
            if (index := find(channel, names)) is not None:
                return index
        if channel.isdecimal():
            return self._index(int(channel), key)
        raise ConfigError(f"{key}: no channel named {channel!r}; the stream has {self._listing()}")

    def _listing(self) -> str:
        return ", ".join(self.names)
