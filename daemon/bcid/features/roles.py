"""What a class is, as its name says it: in whole words, in any case."""

import re
from functools import cache
from itertools import pairwise
from typing import Literal

Role = Literal["left_hand", "right_hand", "both_hands", "feet", "tongue", "rest", "other", "target", "nontarget"]
ROLES: dict[str, tuple[Role, ...]] = {
    "motor_imagery": ("left_hand", "right_hand", "both_hands", "feet", "tongue", "rest", "other"),
    "p300": ("target", "nontarget", "other"),
    "ssvep": ("rest", "other"),
}
"""The roles that mean something to each paradigm."""

_WORDS = {
    "rest": "rest resting idle",
    "left": "left lh",
    "right": "right rh",
    "both": "both",
    "hand": "hand fist",
    "hands": "hands fists",
    "feet": "foot feet leg legs toe toes",
    "tongue": "tongue",
    "target": "target targets oddball odd deviant deviants rare",
    "nontarget": "nontarget nontargets standard standards frequent",
    "not": "no non not un without",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_MOVEMENTS = frozenset({"left", "right", "both", "hand", "hands", "feet", "tongue"})
_HEEDED = {"motor_imagery": _MOVEMENTS | {"rest"}, "p300": {"target", "nontarget"}, "ssvep": {"rest"}}
_INITIALS = {"l": "left", "r": "right"}
_WORD = "|".join(sorted(_MEANINGS, key=len, reverse=True))


class AmbiguousName(ValueError):
    """Its message says why."""


@cache
def role_in_name(name: str, paradigm: str) -> Role:
    """`other` if the name says nothing. Raises `AmbiguousName` if it could mean two things."""
    words = _words(name)
    meanings = [_MEANINGS.get(word, "") for word in words]
    said = set(meanings).intersection(_HEEDED[paradigm])
    if not said and paradigm != "motor_imagery":
        return "other"
    if paradigm == "p300":
        return _flash_role(words, meanings)
    # A lone letter is a side only where it can hardly be anything else: not in "run_r_2".
    if paradigm == "motor_imagery" and (len(words) == 1 or said & {"hand", "hands"}):
        said |= {_INITIALS[word] for word in words if word in _INITIALS}
    if said and "not" in meanings:
        raise AmbiguousName("it says what the class is not")
    if "rest" in said:
        if said != {"rest"}:
            raise AmbiguousName("it names both rest and a movement")
        return "rest"
    return _movement(said)


def _words(name: str) -> list[str]:
    """Split at all but letters, where the case changes, and between two known words, as in `lefthand`."""
    words = []
    for letters in re.findall(r"[^\W\d_]+", name):
        if letters.lower() in _MEANINGS:
            words.append(letters.lower())
            continue
        for word in re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", letters).lower().split():
            pair = None if word in _MEANINGS else re.fullmatch(f"({_WORD})({_WORD})", word)
            words += pair.groups() if pair else [word]
    return words


def _flash_role(words: list[str], meanings: list[str]) -> Role:
    # "Oddball" also names the task, as in oddball/standard, so any other word outranks it.
    if _HEEDED["p300"] & {_MEANINGS.get(word) for word in words if word != "oddball"}:
        meanings = [meaning for word, meaning in zip(words, meanings, strict=True) if word != "oddball"]
    found: set[Role] = set()
    n_negated = 0
    for before, meaning in pairwise(["", *meanings]):
        if meaning in _HEEDED["p300"]:
            n_negated += before == "not"
            found.add("target" if (meaning == "target") != (before == "not") else "nontarget")
    if len(found) > 1:
        raise AmbiguousName("it names both a target and a non-target")
    if n_negated < meanings.count("not"):
        raise AmbiguousName("it is unclear what it negates")
    return found.pop()


def _movement(said: set[str]) -> Role:
    hands, sides = said & {"hand", "hands"}, said & {"left", "right", "both"}
    if bool(hands) + ("feet" in said) + ("tongue" in said) > 1:
        raise AmbiguousName("it names two parts of the body")
    if "feet" in said:  # Both feet's areas lie together at the midline.
        return "feet"
    if "tongue" in said:
        return "tongue"
    if len(sides) > 1:
        raise AmbiguousName("it names both sides")
    if sides & {"left", "right"}:
        return "left_hand" if "left" in sides else "right_hand"
    # A hand of unknown side differs from feet or rest as both hands do.
    return "both_hands" if hands else "other"
