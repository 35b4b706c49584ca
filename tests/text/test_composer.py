import random

import pytest
from bcid.protocol.codec import parse_command
from bcid.tasks.text import composer as module
from bcid.tasks.text.composer import Composer
from bcid.tasks.text.corrections import DELETED, KEPT, MEANT_BACKSPACE, REPLACEMENT
from bcid.tasks.text.counts import Counts
from bcid.tasks.text.language_model import LanguageModel
from bcid.tasks.text.layout import default_layout, parse_layout

BACK = "[backspace]"
WORDS = parse_layout('YES NO "I am" thirsty . [backspace]')
ACCENTS = parse_layout("c a f e é t . [space] [backspace] [word]")


def small_model():
    counts = Counts()
    counts.add("I need some water. I need the nurse. The café is quiet, I think. " * 99)
    return LanguageModel(counts)


def inferred(keys):
    """Each selection's weights in the end, as the daemon would hold them."""
    composer, held = Composer(default_layout(28), session="s"), {}
    for number, key in enumerate(keys):
        for kind, fields in composer.choose(str(number), key):
            held |= {int(fields["selection_id"]): fields["weights"]} if kind == "infer" else {}
    return [held.get(number, {}) for number in range(len(keys))]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["X", BACK], [{"X": DELETED}, {}]),
        (["X", BACK, "A"], [{"X": DELETED, "A": REPLACEMENT}, {BACK: KEPT}, {}]),
        (["X", BACK, "A", BACK], [{"X": DELETED}, {}, {"A": DELETED}, {}]),
        (["A", BACK, "A"], [{"A": KEPT}, {BACK: DELETED}, {}]),
        (["X", "Y", BACK, BACK], [{"X": DELETED}, {BACK: MEANT_BACKSPACE}, {}, {}]),
        (["A", "B", "C"], [{"A": KEPT}, {}, {}]),
        ([None] * 4 + ["A"], [{}, *[{"A": REPLACEMENT}] * 3, {}]),
        ([BACK, "A"], [{}, {}]),
    ],
    ids=["deleted", "replaced", "taken back", "misread backspace", "two", "kept", "retried", "nothing to delete"],
)
def test_what_corrections_imply(keys, expected):
    assert inferred(keys) == expected


@pytest.mark.parametrize(
    ("layout", "target"),
    [
        (default_layout(36), "I need the water, I think . Quiz?"),
        (default_layout(20), "I need a jazz quiz."),
        (default_layout(4), "I need"),
        (WORDS, "yes. I am thirsty"),
        (ACCENTS, "café été. cafe"),
    ],
    ids=["36", "20", "4", "words", "accents"],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_person_reaches_any_text_despite_misreads_and_it_is_saved(layout, target, seed, monkeypatch):
    monkeypatch.setattr(module, "MAX_PART", 8)
    composer, rng, parts = Composer(layout, small_model(), "s"), random.Random(seed), {}
    ids = [key.id for key in layout.keys]
    for number in range(1000):
        if (key := composer.next_key(target)) is None:
            break
        prior = composer.prior()
        assert sum(prior.values()) == pytest.approx(1) and min(prior.values()) >= 0.099 / len(ids)
        for kind, fields in composer.choose(str(number), rng.choice([*ids, None]) if rng.random() < 0.2 else key):
            parse_command({"type": kind, **fields})
            parts |= {fields["part"]: fields["text"]} if kind == "save_text" else {}
        assert "".join(parts.values()) == composer.text
    assert composer.text.rstrip().lower() == target.lower()


def test_a_text_that_the_layout_cannot_type_is_refused_at_once():
    with pytest.raises(ValueError, match="no key for '7"):
        Composer(default_layout()).next_key("AT 7")


def test_without_a_backspace_a_mistake_stands():
    composer = Composer(parse_layout("A B C"))
    composer.choose("1", "C")
    assert composer.next_key("AB") == "B"


def test_a_completion_is_one_choice_that_a_backspace_takes_back_whole():
    layout, model = default_layout(), small_model()
    composer = Composer(layout, model)
    composer.choose("1", "W")
    prior, slot = composer.prior(), next(key for key in layout.keys if composer.label(key) == "WATER")
    assert max(prior, key=prior.get) == slot.id and prior[BACK] >= 0.04
    composer.choose("2", slot.id)
    assert composer.text == "WATER "
    composer.choose("3", BACK)
    assert (composer.text, composer.prior()) == ("W", prior)


@pytest.mark.parametrize(
    ("keys", "text", "expected"),
    [("s t", "Die Straße", "straße"), ("λ π", "ΛΌΓΟΣ", "λόγος"), ("K I İ", "kapıyı kilitle. kilitle", "KİLİTLE")],  # noqa: RUF001
)
def test_a_completion_is_spelled_as_its_language_does(keys, text, expected):
    counts, layout = Counts(), parse_layout(f"{keys} [word]")
    counts.add(text)
    for composer in (
        Composer(layout, LanguageModel(counts)),
        Composer(layout, LanguageModel(Counts()), earlier=[text]),
    ):
        composer.choose("1", keys[0])
        assert composer.label(layout.keys[-1]) == expected


@pytest.mark.parametrize(
    ("keys", "text", "typed", "expected"),
    [
        ("I İ K", "Işık ılık. Işık", "I", "IŞIK"),  # noqa: RUF001
        ("I İ K", "KAPI", "K", "KAPI"),
        ("S T ß", "Straße", "S", "STRASSE"),
        ("e t", "étés étés êtes", "et", "étés"),
    ],
)
def test_a_completion_suits_the_layouts_letters(keys, text, typed, expected):
    counts, layout = Counts(), parse_layout(f"{keys} [word]")
    counts.add(text)
    composer = Composer(layout, LanguageModel(Counts() if text.isupper() else counts, keys), earlier=[text.upper()])
    for key in typed:
        composer.choose(key, key)
    assert composer.label(layout.keys[-1]) == expected and composer.prior()["[word1]"] > 0.3


def test_of_two_keys_that_fold_alike_the_one_in_the_text_is_cued():
    assert [Composer(parse_layout("I İ")).next_key(text) for text in "İI"] == ["İ", "I"]


def test_an_unlikely_letter_makes_backspace_likelier():
    def after(key):
        composer = Composer(default_layout(28), small_model())
        for number, each in enumerate(["N", "E", key]):
            composer.choose(str(number), each)
        return composer.prior()[BACK]

    assert after("Q") > 3 * after("E")


def test_it_adapts_to_earlier_texts_and_to_this_one():
    layout = default_layout()
    now, later = Composer(layout, small_model()), Composer(layout, small_model(), earlier=["ZUZANA"])
    for number, key in enumerate([*"ZUZANA", "[space]", "Z"]):
        now.choose(str(number), key)
    later.choose("1", "Z")
    assert "ZUZANA" in set(map(now.label, layout.keys)) & set(map(later.label, layout.keys))
