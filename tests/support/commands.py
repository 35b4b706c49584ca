"""The `bcid` command, in the test's own process."""

from bcid.cli import main
from click.testing import CliRunner


def invoke(*arguments, code=0, answer=None, env=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=answer, env=env, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def bcid(*arguments, **options):
    """What it prints."""
    return invoke(*arguments, **options).output
