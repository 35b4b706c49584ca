"""A `Decoder`'s parameters and its first epochs become a configuration."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bcid.config.loading import Table, make_config, merge, read_table
from bcid.config.plugins import find_paradigm
from bcid.engine.pipeline import Pipeline
from bcid.estimator.epochs import Batch
from bcid.estimator.labels import complete, name_labels
from bcid.io.pipelines import load_pipeline
from bcid.preprocessing.markers import marker_key
from bcid.preprocessing.settings import as_list

USED = {
    "preprocessing": ("band", "notch", "reference", "bads", "ica", "projectors"),
    "trial": ("start", "stop"),
    "stream": ("channels", "rename"),
    "markers": ("delay",),
    **dict.fromkeys(("classes", "roles", "features", "model")),
}
"""The keys that bear on a decoder of epochs, by table. `None` is all of them."""


class Task:
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self._classes, file = parameters["classes"], parameters["config"]
        self.folder = Path(file).resolve().parent if file else Path.cwd()
        self.changes = _changes(parameters)
        self.table = merge(read_table(Path(file)) if file else {}, self.changes)
        if not isinstance(name := self.table.get("paradigm"), str):
            raise ValueError('Name the paradigm, as in Decoder(paradigm="p300"), or a configuration file with config=.')
        self._paradigm = find_paradigm(name, Path.cwd() if "paradigm" in self.changes else self.folder)
        used = {**USED, self._paradigm.name: None}
        for name, table in (parameters["settings"] or {}).items():
            unused = [key for key in table if key not in (used.get(name) or table)] if name in used else [""]
            if unused:
                raise ValueError(f"settings: {'.'.join(filter(None, (name, unused[0])))} has no effect on a Decoder.")
        self._has_window = bool(file) or bool(self.table.get("trial"))

    @property
    def names_a_filter(self) -> bool:
        return bool({"band", "notch"} & set(self.changes.get("preprocessing", ())))

    def as_configured(self, **changes: Any) -> Pipeline:
        return self._load(_as_table(changes))

    def for_signal(self) -> Pipeline:
        """Before any label. The classes have no bearing on the filters."""
        stimuli = self._paradigm.classes_in(self.table.get(self._paradigm.name, {}))
        classes = {
            name: f"class {name}" for name in (stimuli if stimuli[1:] else [*stimuli, "rest"] if stimuli else "ab")
        }
        return self._load({} if "classes" in self.table else {"classes": classes, "roles": None})

    def for_epochs(
        self, batch: Batch, labels: Sequence[Any], events: Sequence[str] | None, classes: Any
    ) -> tuple[Pipeline, dict[Any, str]]:
        """The pipeline, and each label's class."""
        classes, configured = self._classes if classes is None else classes, self.table.get("classes", {})
        stimuli = self._paradigm.classes_in(self.table.get(self._paradigm.name, {}))
        markers = {marker_key(marker): name for name, each in configured.items() for marker in as_list(each)}
        known = markers | {name: name for name in (*configured, *stimuli, *self.table.get("roles", ()))}
        names = name_labels(labels, events, classes, known)
        all_classes = list(configured or dict.fromkeys([*stimuli, *names.values()]))
        if len(all_classes) < 2:
            raise ValueError(f"A decoder needs two classes, and these epochs have {all_classes}. Name all in classes=.")
        names = complete(names, all_classes)
        # Markers mean nothing to epochs, and are there only because a configuration needs them.
        changes: Table = {} if configured else {"classes": {name: f"class {name}" for name in all_classes}}
        changes |= {} if self._has_window else {"trial": self._window_of(batch)}
        pipeline = self._load(changes)
        if not self.table.get("roles") and set(pipeline.paradigm.roles.values()) == {"other"}:
            counts = Counter(names[label] for label in labels if label in names)
            if len(counts) == len(all_classes) and (roles := self._paradigm.roles_from_counts(counts)):
                pipeline = self._load(changes | {"roles": roles})
        return pipeline, names

    def array_start(self, batch: Batch) -> float:
        """When an array begins, unless `tmin` says: with the window if it is just that long, else at the stimulus."""
        trial = self._preset_window() | self.table.get("trial", {})
        n_spare = batch.data.shape[2] - (trial["stop"] - trial["start"]) * batch.info["sfreq"]
        if batch.is_preprocessed:
            return trial["start"]
        return batch.delay(self._delay) + (trial["start"] if self._has_window and abs(n_spare) < 1.6 else 0.0)

    @property
    def _delay(self) -> float:
        return float(self.table.get("markers", {}).get("delay", 0.0))

    def _preset_window(self) -> Table:
        paradigm = self._paradigm
        return paradigm.defaults(paradigm.Settings(**self.table.get(paradigm.name, {})))["trial"]

    def _window_of(self, batch: Batch) -> Table:
        """From the stimulus, or the first sample if that is later, to the end."""
        assert batch.tmin is not None
        rate, n_samples = batch.info["sfreq"], batch.data.shape[2]
        start = batch.tmin - batch.delay(self._delay)
        if not batch.is_preprocessed and 0 < (n_before := round(-start * rate)) < n_samples - 1:
            start, n_samples = start + n_before / rate, n_samples - n_before
        if abs(start - (usual := self._preset_window()["start"])) * rate < 0.501:
            start = usual
        return {"start": start, "stop": start + n_samples / rate}

    def _load(self, changes: Table) -> Pipeline:
        table, changes = _as_table(merge(self.table, changes)), merge(self.changes, changes)
        if "stop" in (trial := changes.get("trial", {})):
            # The caller decides when an epoch ends.
            table = merge(table, {"trial": {"earliest": trial["stop"]}})
        return load_pipeline(make_config(table, self.folder, changes), self.folder)


def _changes(parameters: Mapping[str, Any]) -> Table:
    start, stop = (None, None) if parameters["window"] is None else parameters["window"]
    named = {
        "paradigm": parameters["paradigm"],
        "roles": parameters["roles"],
        "trial": {"start": start, "stop": stop},
        "preprocessing": {"band": parameters["band"]},
        "model": {"head": parameters["head"]},
    }
    return merge(_as_table(parameters["settings"] or {}), _as_table(named))


def _as_table(given: Mapping[Any, Any]) -> Table:
    """As TOML would give it: its keys are text, and nothing in it is `None` or empty."""
    table = {str(key): _as_table(value) if isinstance(value, Mapping) else value for key, value in given.items()}
    return {
        key: value for key, value in table.items() if value is not None and not (isinstance(value, dict) and not value)
    }
