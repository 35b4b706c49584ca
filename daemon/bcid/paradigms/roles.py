"""Reads a class's name in whole words, in any case."""

import re
from collections.abc import Mapping

COMMON_WORDS = {"rest": "rest resting idle", "not": "no non not un off without"}


class AmbiguousName(ValueError):
    """Its message says why."""


def meanings_in(name: str, vocabulary: Mapping[str, str]) -> list[str]:
    """One for each word, or "" for an unknown one. `vocabulary` gives each meaning's words, parted by spaces.

    A name is split at all but letters, where the case changes, and between two known words, as in `lefthand`.
    """
    meanings = {word: meaning for meaning, words in {**vocabulary, **COMMON_WORDS}.items() for word in words.split()}
    # Single letters would be found inside other words.
    known = "|".join(sorted((re.escape(word) for word in meanings if word[1:]), key=len, reverse=True))
    words: list[str] = []
    for letters in re.findall(r"[^\W\d_]+", name):
        parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", letters)
        for word in (letters if letters.lower() in meanings else parted).lower().split():
            pair = None if word in meanings else re.fullmatch(f"({known})({known})", word)
            words += pair.groups() if pair else [word]
    return [meanings.get(word, "") for word in words]
