"""The one place where a user's file becomes text."""

from json import detect_encoding

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
"""The first that fits is taken, unless a byte-order mark says otherwise. Latin-1 fits any bytes."""


def decoded(content: bytes) -> str:
    """For a recording's notes and tables, which do not name their code page."""
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup or "" if content else ""


def unicode_text(content: bytes) -> str:
    """For settings and layouts, where a wrong letter would do harm. It takes UTF-8, UTF-16 and UTF-32."""
    try:
        return content.decode(detect_encoding(content))
    except UnicodeError:
        raise UnicodeError("not UTF-8 text; save it as UTF-8") from None
