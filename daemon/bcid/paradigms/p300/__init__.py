"""P300: a rare stimulus that the person attends to evokes a positive wave about 300 ms later."""

from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

from bcid.paradigms.base import Paradigm
from bcid.paradigms.p300.evidence import FlashSelector
from bcid.paradigms.roles import AmbiguousName, meanings_in
from bcid.paradigms.selection import Selector

if TYPE_CHECKING:
    from bcid.paradigms.figures import Responses, Shown

WORDS = {
    "target": "target targets odd deviant deviants rare",
    "nontarget": "nontarget nontargets standard standards frequent",
    "oddball": "oddball",
}
KINDS = {"target", "nontarget"}


class P300Paradigm(Paradigm):
    name = "p300"
    extractor = "bcid.paradigms.p300.features:P300"
    possible_roles = ("target", "nontarget", "other")
    is_time_locked = True
    classes_can_swap = False
    learns_from_inferences = True

    @classmethod
    def role_in(cls, name: str) -> str:
        meanings = meanings_in(name, WORDS)
        # "Oddball" also names the task, as in oddball/standard, so any other word outranks it.
        if KINDS.intersection(meanings):
            meanings = [meaning for meaning in meanings if meaning != "oddball"]
        meanings = ["target" if meaning == "oddball" else meaning for meaning in meanings]
        said = [(before == "not", meaning) for before, meaning in pairwise(["", *meanings]) if meaning in KINDS]
        found = {"target" if (meaning == "target") != is_negated else "nontarget" for is_negated, meaning in said}
        if len(found) > 1:
            raise AmbiguousName("it names both a target and a non-target")
        if found and sum(is_negated for is_negated, _ in said) < meanings.count("not"):
            raise AmbiguousName("it is unclear what it negates")
        return found.pop() if found else "other"

    @classmethod
    def resolve_roles(cls, classes: Collection[str], given: Mapping[str, str]) -> dict[str, str]:
        """Of two classes, one is the target and the other is not."""
        roles = super().resolve_roles(classes, given)
        known = set(roles.values()) - {"other"}
        if len(set(roles.values())) == 1 and known:
            raise ValueError(
                f"classes: {', '.join(map(repr, roles))} all have the role {known.pop()}, which is ambiguous."
                ' Say under [roles] which is the "target" and which the "nontarget"'
            )
        if len(roles) == 2 and len(known) == 1:
            opposite = (KINDS - known).pop()
            roles = {name: opposite if role == "other" and name not in given else role for name, role in roles.items()}
        if "target" in roles and "target" not in roles.values():
            raise ValueError('roles.target: give the role "target" to this class or another')
        return roles

    @classmethod
    def roles_from_counts(cls, counts: Mapping[str, int]) -> dict[str, str]:
        """Of two classes, one that is clearly the rarer is the target."""
        rare, n_trials = min(counts, key=counts.__getitem__), sum(counts.values())
        return {rare: "target"} if len(counts) == 2 and n_trials - 2 * counts[rare] > 2.5 * n_trials**0.5 else {}

    def selector(self, window_seconds: float) -> Selector:
        return FlashSelector(self.classes, self.classes_with("target"))

    def figures(self, responses: "Responses") -> "Iterable[Shown]":
        return responses.evoked(first=self.classes_with("target"))
