import json
import math

import pytest
from bcid.errors import InputError
from bcid.tasks.text import language_model
from bcid.tasks.text.counts import Counts, fold
from bcid.tasks.text.language_model import ALPHABET, Context, LanguageModel
from support.commands import bcid


def model_of(text):
    counts = Counts()
    counts.add(text)
    return LanguageModel(counts)


def test_a_probability_is_the_one_worked_out_by_hand():
    def estimate(count, total, n_kinds, smoothing, before, length=1):
        strength, discount = smoothing.strength * length, smoothing.discount
        return (count - discount + (strength + discount * n_kinds) * before) / (strength + total)

    # The spelling of "ab" and "b" has a, b, b and two ends. One of the two begins with a.
    expected = estimate(1, 5, 3, language_model.SPELLING, 1 / ALPHABET)
    expected = estimate(1, 2, 2, language_model.SPELLING, expected)
    expected = estimate(2, 3, 2, language_model.WORDS, expected, 4)
    expected = estimate(1, 1, 1, language_model.PAIRS, expected, 4)
    assert model_of("ab b ab").probabilities(Context.of("B "), ["a"]) == [pytest.approx(expected)]


@pytest.mark.parametrize("text", ["", "the c", "the zz", "cat. "])
def test_an_alphabet_shares_all_the_probability(text):
    model = model_of("The cat sat. The dog sat on the cat.")
    model.learn("the cow")
    alphabet = " " + "".join(map(chr, range(ord("a"), ord("a") + ALPHABET - 1)))
    assert sum(model.probabilities(Context.of(text), alphabet)) == pytest.approx(1)


def test_the_built_in_model_knows_english():
    model, text = LanguageModel(), "the garden was quiet until a neighbour began to mend his fence "
    assert -math.log2(model.probabilities(Context.of(""), [text])[0]) / len(text) < 3
    assert model.completions(Context.of("Thank "), 3)[0] == "you"


def test_a_name_is_offered_after_one_use_and_forgotten_if_taken_back():
    model, context = model_of("zero zone zebra zero"), Context.of("call z")
    before = model.probabilities(context, "aeu")
    model.count({("call", "zuzana"): 1})
    assert "zuzana" in model.completions(context, 2)
    model.count({("call", "zuzana"): -1})
    assert model.probabilities(context, "aeu") == before and "zuzana" not in model.completions(context, 5)


@pytest.mark.parametrize(
    ("text", "typed", "word"),
    [
        ("Η θάλασσα είναι ήσυχη.\r\nΗ θάλασσα", "Η ΘΆ", "θάλασσα"),  # noqa: RUF001
        ("Die Straße ist naß.", "die STRAS", "Straße"),
        ("मुझे पानी चाहिए।", "मुझे पा", "पानी"),
        ("我想喝水。我想睡觉。", "我想喝", "我想喝水"),
    ],
)
def test_the_command_trains_a_model_in_any_language(tmp_path, text, typed, word):
    (source := tmp_path / "text.txt").write_bytes(text.encode("utf-16"))
    bcid("language", "train", source, "--out", path := tmp_path / "model.json")
    assert LanguageModel(path).completions(Context.of(typed), 1) == [fold(word)]
    assert "never overwritten" in bcid("language", "train", source, "--out", path, code=1)


def test_what_is_no_model_or_no_text_is_refused(tmp_path):
    (path := tmp_path / "file").write_text("... !!!")
    assert "no words" in bcid("language", "train", path, "--out", tmp_path / "model.json", code=65)
    with pytest.raises(InputError, match="bcid language train"):
        LanguageModel(path)
    path.write_text(json.dumps({"format": "bcid language model", "version": 2}))
    with pytest.raises(InputError, match="upgrade"):
        LanguageModel(path)
