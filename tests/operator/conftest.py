from functools import partial

import pytest
import tomli_w
from bcid.config.loading import merge
from support.commands import invoke
from support.signals import MOTOR


@pytest.fixture
def bcid():
    return partial(invoke, env={"COLUMNS": "200"})


@pytest.fixture
def configure(tmp_path):
    def write(task=MOTOR, **settings):
        path = tmp_path / "bcid.toml"
        path.write_text(tomli_w.dumps(merge(task, settings)), encoding="utf-8")
        return path

    return write
