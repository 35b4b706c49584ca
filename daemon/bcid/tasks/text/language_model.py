"""The next character's probability, from how words are spelled, how common they are, and the word before.

Each of these is a Pitman-Yor estimate (Teh 2006) that falls back on the one before it. The person's own words are
counted apart from the general text, so a few uses are enough to make a name likely.
"""

import heapq
import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from bcid.tasks.text.counts import MAX_WORD, START, Counts, fold, is_in_words, pairs_in, read_counts, tokens

ENGLISH = Path(__file__).with_name("english.json")
END = " "
"""Ends a word, whether a space or a punctuation mark follows."""
ORDER = 4
"""The longest context in the model of spelling."""
ALPHABET = 100
"""How many characters share what no text has shown."""
DISCOUNT = 0.75
SPELLING, WORDS, PAIRS, OWN_WORDS, OWN_PAIRS = 2.0, 10.0, 40.0, 100.0, 10.0
"""The strength of each estimate's prior, in counts."""
MAX_COMPLETION = 24


class Context(NamedTuple):
    before: str
    """The last whole word, or `START`."""
    prefix: str
    """The word so far."""

    @classmethod
    def of(cls, text: str) -> "Context":
        folded = fold(text[-4 * MAX_WORD :])
        start = next((index for index in range(len(folded), 0, -1) if not is_in_words(folded[index - 1])), 0)
        return cls(next(reversed(tokens(folded[:start])), START), folded[start:].lstrip("'"))


class Lexicon:
    """Counts of words that can be searched by their beginning."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts, self._sorted = Counter(counts), sorted(counts)
        self._following: dict[str, Counter[str]] = {}

    def add(self, word: str, count: int) -> None:
        if word not in self.counts:
            self._sorted.insert(bisect_left(self._sorted, word), word)
        self.counts[word] += count
        if self.counts[word] <= 0:
            del self.counts[word], self._sorted[bisect_left(self._sorted, word)]
        for length in range(len(word) + 1):
            self._following.pop(word[:length], None)

    def starting_with(self, prefix: str) -> list[str]:
        return self._sorted[bisect_left(self._sorted, prefix) : bisect_left(self._sorted, prefix + "\U0010ffff")]

    def following(self, prefix: str) -> Counter[str]:
        if prefix not in self._following:
            self._following[prefix] = found = Counter[str]()
            for word in self.starting_with(prefix):
                found[word[len(prefix) : len(prefix) + 1] or END] += self.counts[word]
        return self._following[prefix]


class Vocabulary:
    def __init__(self, counts: Counts) -> None:
        after: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for (before, word), count in counts.pairs.items():
            after[before][word] = count
        self.words, self._after = Lexicon(counts.words), {word: Lexicon(each) for word, each in after.items()}

    def after(self, word: str) -> Lexicon:
        return self._after.get(word) or self._after.setdefault(word, Lexicon({}))


class LanguageModel:
    """`LanguageModel()` knows English, and `LanguageModel(path)` what `bcid language train` wrote there."""

    def __init__(self, source: Path | Counts | None = None) -> None:
        counts = source if isinstance(source, Counts) else read_counts(source or ENGLISH)
        self._general, self._own = Vocabulary(counts), Vocabulary(Counts())
        self._spelling: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for gram, count in Counter(gram for word in counts.words for gram in _grams(word)).items():
            self._spelling[gram[:-1]][gram[-1]] = count

    def learn(self, text: str) -> None:
        """Adapts to what the person has typed."""
        self.count(Counter(pairs_in(fold(text))))

    def count(self, pairs: Mapping[tuple[str, str], int]) -> None:
        """The same for pairs of words. A negative count takes them back."""
        for (before, word), count in pairs.items():
            was_known = word in self._own.words.counts
            self._own.words.add(word, count)
            self._own.after(before).add(word, count)
            if change := (word in self._own.words.counts) - was_known:
                for gram in _grams(word):
                    self._spelling[gram[:-1]][gram[-1]] += change
                    self._spelling[gram[:-1]] = +self._spelling[gram[:-1]]

    def probabilities(self, context: Context, continuations: Iterable[str]) -> list[float]:
        """That the text goes on with each of these, which are folded. A space in one stands for a word's end."""
        estimates: dict[Context, list[tuple[Counter[str], float, float]]] = {}
        found = []
        for continuation in continuations:
            at, joint = context, 1.0
            for character in continuation:
                if at not in estimates:
                    estimates[at] = list(self._estimates(at))
                probability = 1 / ALPHABET
                for counts, fallback, total in estimates[at]:
                    probability = (max(counts.get(character, 0) - DISCOUNT, 0) + fallback * probability) / total
                joint *= probability
                at = Context(at.prefix, "") if character == END else Context(at.before, at.prefix + character)
            found.append(joint)
        return found

    def completions(self, context: Context, n: int) -> list[str]:
        """The folded words that would save most keys, each of which needs more than the space."""
        lexicons = [lexicon for lexicon, _ in self._lexicons(context)]
        prefix, candidates = context.prefix, set[str]()
        for lexicon in lexicons if n else ():
            words = (word for word in lexicon.starting_with(prefix) if word != prefix and _fits(word))
            candidates.update(heapq.nlargest(2 * n + 2, words, key=lexicon.counts.__getitem__))
        ranked = sorted(candidates)
        chances = self.probabilities(context, (word[len(prefix) :] + END for word in ranked))
        savings = {word: chance * (len(word) - len(prefix)) for word, chance in zip(ranked, chances, strict=True)}
        return heapq.nlargest(n, savings, key=savings.__getitem__)

    def _lexicons(self, context: Context) -> list[tuple[Lexicon, float]]:
        general, own, before = self._general, self._own, context.before
        return [
            (general.words, WORDS),
            (own.words, OWN_WORDS),
            (general.after(before), PAIRS),
            (own.after(before), OWN_PAIRS),
        ]

    def _estimates(self, context: Context) -> Iterator[tuple[Counter[str], float, float]]:
        """From the most general on: the counts, the weight of the estimate before, and the sum of both."""
        padded = END + context.prefix
        levels = [
            (self._spelling.get(padded[len(padded) - length :], Counter()), SPELLING)
            for length in range(min(ORDER, len(padded)) + 1)
        ]
        # The further a word has come, the fewer counts are left, and the more each of them says.
        depth = 1 + len(context.prefix) ** 2
        levels += [
            (lexicon.following(context.prefix), strength / depth) for lexicon, strength in self._lexicons(context)
        ]
        for counts, strength in levels:
            yield counts, strength + DISCOUNT * len(counts), strength + counts.total()


def _grams(word: str) -> Iterator[str]:
    padded = END + word + END
    for stop in range(2, len(padded) + 1):
        for start in range(max(0, stop - ORDER - 1), stop):
            yield padded[start:stop]


def _fits(word: str) -> bool:
    return len(unicodedata.normalize("NFC", word)) <= MAX_COMPLETION
