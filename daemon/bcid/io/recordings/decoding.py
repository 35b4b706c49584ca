"""Text as programs and spreadsheets save it."""

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
"""The first that fits is taken, unless a byte-order mark says otherwise. Latin-1 fits any bytes."""


def encoding_of(content: bytes) -> str:
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(content or b" ", user_encodings=ENCODINGS).original_encoding or ENCODINGS[0]


def decoded(content: bytes) -> str:
    return content.decode(encoding_of(content)).removeprefix("\ufeff")
