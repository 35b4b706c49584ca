"""Faults that a user can mend. Each message names the cause and, where there is one, the way forward."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

MAX_MESSAGE_CHARS = 500


class BcidError(Exception):
    exit_code = 1


class ConfigError(BcidError):
    """The configuration is invalid, or does not fit the stream, profile or prior that it names."""

    exit_code = 78


@contextmanager
def naming(where: object, also: type[Exception] = ConfigError) -> Iterator[None]:
    """Puts a key or a file's name before the message of a `ConfigError`, or of an `also`."""
    try:
        yield
    except (ConfigError, also) as error:
        raise ConfigError(f"{where}: {error}") from None


class InputError(BcidError):
    """An input file is unusable."""

    exit_code = 65


class Refusal(Exception):
    """A client's mistake, or a fault that it must hear of. It becomes an error reply."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message[:MAX_MESSAGE_CHARS]

    def reply(self) -> dict[str, Any]:
        return {"ok": False, "error": {"code": self.code, "message": self.message}}
