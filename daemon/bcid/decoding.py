"""The one place where a user's file becomes text."""

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
"""The first that fits is taken, unless a byte-order mark says otherwise. Latin-1 fits any bytes."""


def decoded(content: bytes, only_unicode: bool = False) -> str:
    """A file does not name its code page. Where a wrong letter would do harm, `only_unicode` raises `UnicodeError`."""
    from bs4.dammit import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=ENCODINGS)
    text = found.unicode_markup if content else ""
    if text is None or (only_unicode and (found.original_encoding in ENCODINGS[1:] or "\0" in text)):
        raise UnicodeError("not UTF-8 text; save it as UTF-8")
    return text
