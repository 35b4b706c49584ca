"""Text as programs and spreadsheets save it."""

from charset_normalizer import from_bytes

from bcid.errors import InputError


def encoding_of(content: bytes) -> str:
    """UTF-8, UTF-16 with its mark, or Windows' Western code page."""
    best = from_bytes(content, threshold=10, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if best is None:
        raise InputError("its text is not in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return best.encoding


def decoded(content: bytes) -> str:
    return content.decode(encoding_of(content)).removeprefix("\ufeff")
