import unicodedata

import pytest
from bcid.errors import InputError
from bcid.tasks.text.layout import default_layout, load_layout, parse_layout

CLEAN = 'A É कि CH-\nJA "ich habe Durst" ,\n[space] [backspace] [word] [word]\n'


def test_each_cell_becomes_its_kind_of_key():
    layout = parse_layout(CLEAN)
    assert [[(key.kind, key.text) for key in row] for row in layout.rows] == [
        [("letter", "A"), ("letter", "É"), ("letter", "कि"), ("letter", "CH")],
        [("word", "JA "), ("word", "ich habe Durst "), ("letter", ",")],
        [("letter", " "), ("backspace", ""), ("completion", ""), ("completion", "")],
    ]
    assert len({key.id for key in layout.keys}) == 11


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", " \r\n\r\n").encode("utf-16"),
        unicodedata.normalize("NFD", CLEAN).encode(),
        CLEAN.replace('"ich habe Durst"', "« ich habe Durst »").replace("[space]", "_").encode(),
        CLEAN.replace('"ich habe Durst"', "„ich habe Durst“").replace("[space] ", "[Space]\xa0").encode(),
        "A\tÉ\tकि\tCH-\nJA\tich habe Durst\t,\t\n[space]\t[backspace]\t[word]\t[word]".encode(),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "keys.txt").write_bytes(content)
    assert load_layout(path) == parse_layout(CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "this has 0"),
        (b"A B A", "A appears twice"),
        (b"A B\nC,D,E", "line 2: .* looks like a list"),
        (b"A [back]", r"no key \[back\]"),
        (b"A SPACE", r"write \[space\]"),
        ("A ⌫".encode(), r"write \[backspace\]"),
        (b"ABCDEF\nGHIJKL", "would be one key"),
        (b'"I am thirsty", "No"', "no closing quote"),
        ("A É".encode("cp1252"), "not UTF-8"),
        (b"A [more]", "every page"),
        (b"A [more]\n---\nB C [more]", "another shape"),
        (b"A " * (1 << 20), "larger than"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    (path := tmp_path / "keys.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_layout(path)


@pytest.mark.parametrize("n_keys", [2, 3, 4, 20, 27, 28, 36, 40, 120])
def test_a_default_layout_of_any_size_has_the_alphabet_and_a_backspace(n_keys):
    layout = default_layout(n_keys)
    keys = [key for page in range(len(layout.pages)) for key in layout.on_page(page)]
    assert len({key.id for key in layout.keys}) == len(layout.keys) == n_keys
    assert {key.text for key in keys} >= set("ABCDEFGHIJKLMNOPQRSTUVWXYZ ")
    assert "backspace" in {key.kind for key in keys}
