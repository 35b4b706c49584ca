"""What class names and settings mean, as `bcid check` and the protocol show it."""

import tomllib

import pytest
import tomli_w
from bcid.config.loading import merge
from support.commands import bcid
from support.signals import MOTOR, P300, SSVEP, labels_for, write_recording

BAD_CONFIGURATION = 78


@pytest.fixture
def check(tmp_path):
    """The settings in effect, which must themselves be a configuration; or with `refused`, the error."""

    def run(task, *names, refused=False, **settings):
        path, table = tmp_path / "c.toml", merge(task, settings)
        if names:
            table["classes"] = {name: str(index) for index, name in enumerate(names)}
        path.write_text(tomli_w.dumps(table))
        shown = bcid("check", path, code=BAD_CONFIGURATION if refused else 0)
        if refused:
            return shown
        path.write_text(shown)
        assert bcid("check", path) == shown
        return tomllib.loads(shown)

    return run


def test_roles_come_from_whole_words_in_any_case(check):
    names = {
        "left_hand": ["left", "leftHand", "LEFT_HAND", "lefthand", "imagine/Left", "L", "LH", "left2", "MILeft"],
        "right_hand": ["Right", "right fist", "R-hand", "rIGHT"],
        "both_hands": ["hands", "bothFists"],
        "feet": ["left_foot", "Both Feet", "legs"],
        "tongue": ["TONGUE"],
        "rest": ["Rest"],
        "other": ["bright", "leftover", "wrest", "interest", "handle", "elegant", "potatoes", "run_r_2", "target", "ü"],
    }
    expected = {name: role for role, group in names.items() for name in group}
    assert check(MOTOR, *expected)["roles"] == expected


@pytest.mark.parametrize(
    ("other", "target"),
    [
        ("stim/nontarget", "stim/target"),
        ("non-target", "Target"),
        ("off_target", "hit"),
        ("NonTarget", "TARGET"),
        ("Non Target", "rare"),
        ("no_target", "face"),
        ("oddball/standard", "oddball/deviant"),
        ("toddler", "oddball"),
        ("NONTARGET", "target_1"),
    ],
)
def test_the_target_is_told_from_the_other_flashes(check, other, target):
    shown = check(P300, other, target)
    assert shown["roles"] == {other: "nontarget", target: "target"}


@pytest.mark.parametrize(
    ("task", "names", "roles"),
    [
        (MOTOR, ("left_or_right", "feet"), {"left_or_right": "both_hands"}),
        (MOTOR, ("hands+feet", "rest"), {"hands+feet": "other"}),
        (MOTOR, ("not_left", "left"), {"not_left": "other"}),
        (MOTOR, ("rest_left", "right"), {"rest_left": "rest"}),
        (MOTOR, ("Rest", "rest", "left"), {"Rest": "other"}),
        (P300, ("target_or_nontarget", "x"), {"target_or_nontarget": "target"}),
        (P300, ("Target", "target"), {"target": "nontarget"}),
    ],
)
def test_an_ambiguous_name_is_refused_until_its_role_is_given(check, task, names, roles):
    error = check(task, *names, refused=True)
    assert names[0] in error and "[roles]" in error
    assert roles.items() <= check(task, *names, roles=roles)["roles"].items()


@pytest.mark.parametrize(
    ("task", "settings", "key"),
    [
        (MOTOR, {"roles": {"lefft": "rest"}}, "roles.lefft"),
        (MOTOR, {"roles": {"left": "elbow"}}, "roles.left"),
        (MOTOR, {"roles": {"left": "target"}}, "roles.left"),
        (SSVEP, {"roles": {"up": "feet"}}, "roles.up"),
        (P300, {"roles": {"nontarget": "rest"}}, "roles.nontarget"),
        (P300, {"selection": {"target": "hit"}}, "selection.target"),
        (P300, {"selection": {"target": "nontarget"}, "roles": {"nontarget": "nontarget"}}, "selection.target"),
        (MOTOR, {"selection": {"target": "left"}}, "selection.target"),
        (MOTOR, {"control": {"dwell": 2}}, "control.dwell"),
        (SSVEP, {"control": {"threshold": 0.8}}, "control.threshold"),
        (MOTOR, {"gate": {"budget": 0.5, "threshold": 0.9}}, "gate.budget"),
        (MOTOR, {"stopping": {"trickle": 0.5}}, "stopping.trickle"),
        (MOTOR, {"stopping": {"rule": "none", "trickle": 0.1}}, "stopping.trickle"),
        (P300, {"stopping": {"rule": "none", "settings": {"threshold": 0.5}}}, "stopping.settings"),
        (MOTOR, {"preprocessing": {"notch": 60}, "stream": {"rate": 100}}, "preprocessing.notch"),
        (SSVEP, {"preprocessing": {"band": [15, 40]}}, "preprocessing.band"),
        (SSVEP, {"preprocessing": {"band": [5, 45]}, "ssvep": {"frequencies": {"up": 56}}}, "preprocessing.band"),
        (SSVEP, {"preprocessing": {"notch": 50}, "ssvep": {"frequencies": {"up": 49}}}, "preprocessing.notch"),
    ],
)
def test_a_setting_that_could_not_work_is_refused(check, task, settings, key):
    assert f"{key}: " in check(task, refused=True, **settings)


def test_a_default_is_never_refused(check):
    assert check(check(P300), stopping={"rule": "none"}, gate={"threshold": 0.9})["stopping"]["rule"] == "none"
    assert check(MOTOR, stopping={"trickle": 0.02}, gate={"budget": 0})["gate"]["budget"] == 0  # As 0.1.0 wrote it.


def test_the_default_band_widens_to_hold_the_stimuli(check):
    assert check(SSVEP)["preprocessing"]["band"] == [5, 45]
    started = tomllib.loads(bcid("init", "ssvep"))
    low, high = check(started, ssvep={"frequencies": {"left": 4, "right": 56}})["preprocessing"]["band"]
    assert low < 4 and high > 56


def test_a_prior_or_notch_that_would_do_nothing_stops_an_evaluation(tmp_path):
    (tmp_path / "person").mkdir()
    write_recording(tmp_path / "person/a_raw.fif", labels_for(8))
    write_recording(recording := tmp_path / "b_raw.fif", labels_for(8), seed=1)
    (config := tmp_path / "c.toml").write_text(tomli_w.dumps(MOTOR))
    bcid("prior", config, tmp_path / "person", "--out", prior := tmp_path / "prior.npz")
    (tmp_path / "labels_alone.py").write_text(
        "from bcid import BayesianLDA\nclass Plain(BayesianLDA):\n    def __init__(self): super().__init__()\n"
    )
    for setting in (f"model.head={tmp_path / 'labels_alone.py'}", "preprocessing.notch=100"):
        error = bcid("evaluate", config, recording, "--prior", prior, "--set", setting, code=BAD_CONFIGURATION)
        assert "would have no effect" in error
    bcid("evaluate", config, recording, "--prior", prior, "--set", "model.head=lda", "--no-controls")


def test_a_role_predicts_before_any_label(lab):
    task = {**MOTOR, "classes": {"bright": "L", "grasp": "R"}}
    it, done = lab(task=task, roles={"bright": "left_hand", "grasp": "right_hand"}), labels_for(16)
    predicted = [it.trial(doing, seed + 1)["label"] for seed, doing in enumerate(done)]
    assert predicted[6:] == [{"left": "bright", "right": "grasp"}[doing] for doing in done[6:]]


@pytest.mark.parametrize(("name", "roles"), [("Rest", {}), ("pause", {"pause": "rest"})])
def test_rest_gives_no_command_whatever_its_name(lab, name, roles):
    task = {**SSVEP, "classes": {name: "0", "up": "U", "down": "D"}}
    it = lab(task=task, trial={"every": 0.25}, roles=roles)
    it.play(None, 15)
    assert it.of("prediction")[-1]["label"] == name and not it.of("command")
    it.play("up", 4)
    assert {event["label"] for event in it.of("command")} == {"up"}
