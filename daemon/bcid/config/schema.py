"""The whole configuration, and the rules that span its tables."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from bcid.config import sections
from bcid.config.roles import classes_with, resolve_roles
from bcid.features.roles import Role
from bcid.preprocessing.filters import NOTCH_HALF_WIDTH
from bcid.preprocessing.settings import PreprocessingSettings, Section, StreamSettings
from bcid.protocol.names import Paradigm, check_profile_name


class Config(Section):
    paradigm: Paradigm
    """`motor_imagery`, `p300` or `ssvep`. It supplies the defaults."""
    profile: Annotated[str, AfterValidator(check_profile_name)] | None = None
    """Whose model this is. Left out, each session gets a fresh, dated profile."""
    state_dir: Path | None = None
    """Where profiles are kept. Left out, `$STATE_DIRECTORY`, else the [usual folder](service.md#profiles)."""
    classes: dict[
        Annotated[str, Field(min_length=1, max_length=128)], Annotated[sections.Markers, Field(min_length=1)]
    ] = Field(min_length=2, max_length=64)
    """Class name to the marker, or list of markers, that means it."""
    roles: dict[str, Role] = Field(default_factory=dict)
    """Class name to [what it is](#roles), where the name does not plainly say."""

    stream: StreamSettings = StreamSettings()
    markers: sections.MarkerSettings = sections.MarkerSettings()
    preprocessing: PreprocessingSettings
    trial: sections.TrialSettings
    features: sections.FeatureSettings
    model: sections.ModelSettings = sections.ModelSettings()
    gate: sections.GateSettings = sections.GateSettings()
    stopping: sections.StoppingSettings = sections.StoppingSettings()
    review: sections.ReviewSettings = sections.ReviewSettings()
    selection: sections.SelectionSettings = sections.SelectionSettings()
    control: sections.ControlSettings = sections.ControlSettings()
    ssvep: sections.SsvepSettings = sections.SsvepSettings()
    zmq: sections.ZmqSettings = sections.ZmqSettings()
    output: sections.OutputSettings = sections.OutputSettings()
    log: sections.LogSettings = sections.LogSettings()

    @model_validator(mode="after")
    def _no_setting_is_a_class(self) -> Self:
        for key in ("paradigm", "profile", "state_dir"):
            if key in self.classes:
                raise ValueError(f"classes.{key}: this would be a class; move the line above the first [table]")
        return self

    @model_validator(mode="after")
    def _markers_have_one_meaning(self) -> Self:
        uses = Counter(marker for group in (*self.classes.values(), self.markers.trial) for marker in set(group))
        if repeated := [marker for marker, count in uses.items() if count > 1]:
            raise ValueError(f"classes: marker {repeated[0]!r} has two meanings, among [classes] and markers.trial")
        return self

    @model_validator(mode="after")
    def _roles_are_clear(self) -> Self:
        roles, target = self.class_roles, self.selection.target
        if self.paradigm == "p300" and target in roles and "target" not in roles.values():
            raise ValueError(f'roles.{target}: give the role "target" to this class or another')
        return self

    @model_validator(mode="after")
    def _frequencies_fit_the_classes(self) -> Self:
        frequencies = self.ssvep.frequencies
        if self.paradigm != "ssvep":
            if frequencies:
                raise ValueError('ssvep.frequencies: only for paradigm = "ssvep"')
            return self
        if unknown := [name for name in frequencies if name not in self.classes]:
            raise ValueError(f"ssvep.frequencies.{unknown[0]}: not a class; the classes are {', '.join(self.classes)}")
        if missing := [name for name in self.classes if name not in frequencies and name != self.rest]:
            raise ValueError(f"ssvep.frequencies.{missing[0]}: required; only the class whose role is rest has none")
        if len(set(frequencies.values())) < len(frequencies):
            raise ValueError("ssvep.frequencies: two classes have the same frequency")
        return self

    @model_validator(mode="after")
    def _filters_pass_the_stimuli(self) -> Self:
        (low, high), notches = self.preprocessing.band, self.preprocessing.notch
        for name, frequency in self.ssvep.frequencies.items():
            stimulus = f"the stimulus of {name!r} at {frequency:g} Hz"
            if not low <= frequency <= high:
                raise ValueError(
                    f"preprocessing.band: {low:g} to {high:g} Hz removes {stimulus}. Widen it, or leave it out"
                    " and it will fit the stimuli"
                )
            if near := [notch for notch in notches if abs(notch - frequency) <= NOTCH_HALF_WIDTH]:
                raise ValueError(f"preprocessing.notch: {near[0]:g} Hz also removes {stimulus}. Move the stimulus")
        return self

    @model_validator(mode="after")
    def _wide_discovery_names_its_markers(self) -> Self:
        if self.stream.scope != "machine" and self.markers.enabled and not self.markers.name:
            raise ValueError(
                "markers.name: required with a wide stream.scope, or another room's markers could be taken"
            )
        return self

    @model_validator(mode="after")
    def _continuous_control_fits(self) -> Self:
        if self.trial.every and self.paradigm == "p300":
            raise ValueError("trial.every: a P300 is locked to its stimulus, so it cannot be decoded continuously")
        return self

    @property
    def class_roles(self) -> dict[str, Role]:
        """Every class's role."""
        target = self.selection.target
        is_set = self.paradigm == "p300" and target != sections.SelectionSettings().target
        return resolve_roles(self.paradigm, self.classes, self.roles, target if is_set else None)

    @property
    def rest(self) -> str | None:
        """The class that means "no choice" to selections and "no command" to continuous control."""
        return next(iter(classes_with("rest", self.class_roles)), None)

    @property
    def marker_classes(self) -> dict[str, str | None]:
        """Each marker that starts a trial, and the class that it means, if any."""
        cued = {marker: name for name, markers in self.classes.items() for marker in markers}
        return {**dict.fromkeys(self.markers.trial), **cued}
