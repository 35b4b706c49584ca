import pytest
import tomli_w
from bcid.cli import main
from bcid.config.loading import merge
from click.testing import CliRunner
from support.signals import MOTOR


@pytest.fixture
def bcid():
    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), env={"COLUMNS": "200"}, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def configure(tmp_path):
    def write(task=MOTOR, **settings):
        path = tmp_path / "bcid.toml"
        path.write_text(tomli_w.dumps(merge(task, settings)), encoding="utf-8")
        return path

    return write
