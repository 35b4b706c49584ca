import tomllib
from pathlib import Path

import pytest
from bcid.config.loading import load_config
from bcid.config.reference import reference
from bcid.errors import ConfigError
from bcid.io.pipelines import load_pipeline
from support import ROOT

MINIMAL = 'paradigm = "motor_imagery"\n[classes]\nleft = "T1"\nright = "T2"\n'


@pytest.fixture
def load(tmp_path):
    def read(text=MINIMAL, *overrides, encoding="utf-8"):
        (tmp_path / "c.toml").write_bytes(text.encode(encoding))
        return load_pipeline(load_config(tmp_path / "c.toml", overrides), tmp_path).config

    return read


def test_the_paradigm_supplies_every_other_default(load):
    config = load()
    assert config.trial.stop > config.trial.start and config.stream.scope == "machine"
    assert config.marker_classes == {"T1": "left", "T2": "right"}
    assert load(MINIMAL + "[trial]\nstop = 2").trial.start == config.trial.start


@pytest.mark.parametrize("paradigm", ["motor_imagery", "p300", "ssvep", "cvep"])
def test_each_preset_is_a_configuration(load, paradigm):
    assert load((ROOT / f"configs/{paradigm}.toml").read_text()).paradigm == paradigm


def test_a_presets_stopping_settings_go_with_its_own_rule(load):
    p300 = MINIMAL.replace("motor_imagery", "p300")
    usual = load(p300).stopping
    assert usual.settings and load(p300, f"stopping.rule={usual.rule}").stopping == usual
    assert load(p300, "stopping.rule=kappa_average").stopping.settings == {}


def test_files_as_people_save_them_give_the_same_settings(load):
    assert load(MINIMAL.replace("\n", "\r\n"), encoding="utf-8-sig") == load()
    numbers = load('paradigm = "motor_imagery"\nprofile = 7\n[classes]\nleft = 2\nright = ["3.000", 4.0]')
    assert numbers.profile == "7" and numbers.marker_classes == {"2": "left", "3": "right", "4": "right"}
    assert load(encoding="utf-16") == load()
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        load(f"# µV\n{MINIMAL}", encoding="cp1252")
    with pytest.raises(ConfigError, match=r"state_dir: .*Windows path in single quotes"):
        load(f'state_dir = "C:\\temp"\n{MINIMAL}')
    with pytest.raises(ConfigError, match=r"classes\.profile: .*above the first"):
        load(MINIMAL + 'profile = "p07"')
    with pytest.raises(ConfigError, match=r"gate\.budget: .*true or false"):
        load(MINIMAL + "[gate]\nbudget = true")
    assert load(MINIMAL, "model.head=LDA", "stream.units=uV").stream.units == "microvolts"
    with pytest.raises(ConfigError, match=r"line 1.*straight quotes"):
        load("paradigm = \u201cp300\u201d")


def test_overrides_take_toml_or_bare_text(load):
    config = load(MINIMAL, "gate.budget=0.3", "stream.name=my amp", "stream.channels=[0, 1]", "profile=007")
    assert (config.gate.budget, config.stream.name, config.stream.channels) == (0.3, "my amp", (0, 1))
    assert config.profile == "007"


@pytest.mark.parametrize("name", ["1.10", "2027-01-02", "1e3", "true", "12"])
def test_a_name_in_an_override_stays_as_typed(load, name):
    assert load(MINIMAL, f"profile={name}").profile == name


def test_paths_count_from_the_file_or_from_the_shell(load, tmp_path):
    assert load('state_dir = "state"\n' + MINIMAL).state_dir == tmp_path / "state"
    assert load(MINIMAL, "state_dir=state").state_dir == Path.cwd() / "state"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("gate.budgit=0.1", r"gate\.budgit: unknown key \(did you mean budget\?\); allowed here: strategy"),
        ("gate.profile=p", "top-level keys go above"),
        ("gate.budget=2", r"gate\.budget: .*less than or equal to 1"),
        ("gate.budget=true", r"gate\.budget: "),
        ("gate.budget=nan", r"gate\.budget: "),
        ("gate=1", "gate: "),
        ("gate.threshold=1.0", r"gate\.threshold: .*can never fire"),
        ("gate.strategy=bald", r"gate\.strategy: .*'bald'.*entropy, margin, least_confidence"),
        ("model.head=svm", r"model\.head: .*lda, qda"),
        ("stopping.settings.treshold=1", r"stopping\.rule: .*treshold"),
        ("paradigm=mi", "paradigm: .*motor_imagery, p300, ssvep"),
        ("paradigm=ssvep", r"ssvep\.frequencies\.left: required"),
        ("classes.right=T1", "'T1' has two meanings"),
        ("trial.stop=0.2", r"trial\.stop \(0\.2\) must lie"),
        ("trial.every=0.001", r"trial\.every: "),
        ("profile=../x", "profile: a profile name"),
        ("stream.scope=site", r"stream\.name or stream\.host"),
        ("zmq.commands=tcp://*:5555", r"zmq\.commands is open to other machines.*bcid keygen"),
        ("zmq.events=tcp://127.0.0.1.example.org:1", r"zmq\.events is open"),
        ("zmq.events=5556", r"zmq\.events: an address is"),
        ("model.prior=absent", r"model\.prior: .*No such file"),
        ("budget", "expected section.key=VALUE"),
    ],
)
def test_an_error_names_the_key_and_what_it_allows(load, override, message):
    with pytest.raises(ConfigError, match=message):
        load(MINIMAL, override)


def test_the_reference_page_is_current():
    assert (ROOT / "docs/configuration.md").read_text() == reference(), "run `make docs`"


def test_the_manuals_configurations_are_toml():
    pages = [page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    blocks = [part.split("```")[0] for page in pages for part in page.split("```toml\n")[1:]]
    assert all(tomllib.loads(block) for block in blocks) and blocks
