"""How likely each key that types something is to be the next."""

from collections import Counter
from collections.abc import Sequence

from bcid.tasks.text.counts import is_in_words
from bcid.tasks.text.language_model import END, Context, LanguageModel
from bcid.tasks.text.layout import CLOSING, Key

SPACE_SHARE, AFTER_PUNCTUATION = 0.85, 0.7
"""The share of words that a space ends, and the chance of a space after a punctuation mark."""
TAKEN = 0.8
"""How often a person takes the completion that they need, in place of spelling on."""
WORD_KEY_SHARE = 0.5
"""Words that have their own keys were put there because they are needed, whatever the model says."""


def key_chances(model: LanguageModel, text: str, has_added_space: bool, keys: Sequence[Key]) -> list[float]:
    """They need not sum to 1. `has_added_space` says that the text's last space came with a word."""
    context = Context.of(text)
    continuations = [_continuation(model, key, context.prefix) for key in keys]
    chances = model.probabilities(context, continuations)
    n_marks, n_words = max(continuations.count(END) - 1, 1), sum(key.kind == "word" for key in keys)
    follows_mark = not context.prefix and bool(text[-1:].strip())
    for index, (key, continuation) in enumerate(zip(keys, continuations, strict=True)):
        if not continuation:
            chances[index] = 0
        elif key.text == END:
            chances[index] = (
                AFTER_PUNCTUATION / (1 - AFTER_PUNCTUATION) if follows_mark else chances[index] * SPACE_SHARE
            )
        elif continuation == END:
            ends_word = 1 if has_added_space and key.text in CLOSING else chances[index]
            chances[index] = ends_word * (1 - SPACE_SHARE) / n_marks
        elif key.kind == "completion":
            chances[index] *= TAKEN
    longer = [(each, chance) for each, chance in zip(continuations, chances, strict=True) if len(each) > 1]
    copies = Counter(continuations)
    for index, (key, continuation) in enumerate(zip(keys, continuations, strict=True)):
        if key.kind == "letter" and continuation != END:
            # What a longer key would type is not spelled with this one.
            taken = sum(chance for each, chance in longer if each != continuation and each.startswith(continuation))
            chances[index] = max(chances[index] - taken, (1 - TAKEN) * chances[index]) / copies[continuation]
        elif key.kind == "word" and not context.prefix:
            chances[index] += WORD_KEY_SHARE / n_words
    return chances


def _continuation(model: LanguageModel, key: Key, prefix: str) -> str:
    """What the key adds, as the model writes it."""
    text = "".join(each if is_in_words(each) else END for each in model.fold(key.text))
    if key.kind == "completion":
        return text.lstrip("'")[len(prefix) :]
    return END + text if key.kind == "word" and prefix else text
