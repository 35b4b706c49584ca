"""Text files as editors save them."""

from pathlib import Path

from bcid.decoding import unicode_text
from bcid.errors import InputError
from bcid.storage.files import create_private


def read_text(path: Path, max_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(f"{path}: it is larger than {max_bytes >> 20} MiB")
        return unicode_text(content)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError as error:
        raise InputError(f"{path}: it is {error}") from None


def write_private(path: Path, text: str) -> None:
    """A new file that only its owner can read."""
    create_private(path)
    try:
        path.write_text(text, encoding="utf-8")
    except OSError:
        path.unlink()
        raise
