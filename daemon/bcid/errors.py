"""Faults that a user can mend. Each message names the cause and, where there is one, the way forward."""


class BcidError(Exception):
    exit_code = 1


class ConfigError(BcidError):
    """The configuration is invalid, or does not fit the stream, profile or prior that it names."""

    exit_code = 78


class InputError(BcidError):
    """An input file is unusable."""

    exit_code = 65
