"""Each amplifier's stream, from `init` through the signal check to predictions, live and from a recording."""

import json
import tomllib

import numpy as np
import pytest
import tomli_w
from bcid.config.loading import merge
from bcid.errors import ConfigError
from bcid.io.lsl.connection import describe
from bcid.io.recordings import Recording, read_recording
from bcid.offline.signal_check import WINDOW_SECONDS, SignalCheck
from bcid.preprocessing.settings import StreamSettings
from scipy.signal import resample_poly
from support import amplifiers
from support.amplifiers import CODES, FIRST_CUE, LAYOUTS, RATE, SITES, TIME, Layout, cap, port, sensor
from support.commands import bcid, invoke
from support.paths import make_path

CLASSES = ("--class", "left=1", "--class", "right=2")


def init(layout, folder):
    result = invoke("init", "motor_imagery", "--from", layout.write_xdf(folder / "a.xdf"), *CLASSES)
    return tomllib.loads(result.stdout), result.stdout, result.stderr


def unfit(layout, path):
    found = SignalCheck(Recording(describe(layout.info("amp")), layout.data, TIME, []), path)
    return {verdict.topic: verdict.text for verdict in found.verdicts() if not verdict.fit}


def path_for(layout, stream=None, **settings):
    return make_path(describe(layout.info("amp")), stream, **settings)


def play(it, layout):
    it.rate, start = RATE, it.now
    it.engine.connect(describe(layout.info("amp")), it.now)
    for onset, text in layout.markers:
        it.engine.marker(text, start + onset, it.now)
    it.push(layout.data.astype(np.float32))
    return [event | {"onset": event["onset"] - start} for event in it.of("prediction", "trial_rejected")]


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_amplifier_is_set_up_checked_and_decoded_alike_live_and_recorded(name, tmp_path, lab):
    layout = LAYOUTS[name]()
    table, text, notes = init(layout, tmp_path)
    assert "were not seen" not in notes and not {"montage", "rename"} & table["stream"].keys()
    if montage := layout.answers.get("montage"):
        assert f'# montage = "{montage}"' in text and "Which cap is it?" in notes
    table = merge(table, {"stream": layout.answers, "trial": {"start": 0.4, "stop": 1.5}})
    (config := tmp_path / "bcid.toml").write_text(tomli_w.dumps(table))

    it = lab(task=table | {"stream": {}})
    it.restart(stream=table["stream"])
    path = it.pipeline.signal_path(describe(layout.info("amp")), duration=WINDOW_SECONDS)
    assert list(path.electrodes) == layout.electrodes and not unfit(layout, path) and path.unit_correction == 1

    live = play(it, layout)
    meant = [(FIRST_CUE + 2 * index, ("left", "right")[code - 1]) for index, code in enumerate(CODES)]
    stored = [trial["label"] for trial in it.sessions.handler.store.labelled()]
    assert [(round(event["onset"], 3), label) for event, label in zip(live, stored, strict=True)] == meant
    assert not any(event["repaired"] for event in live) and [event["label"] for event in live[3:]] == stored[3:]
    assert live[1]["proba"]["right"] > 0.7  # No label has shown that class yet, so the positions did.

    rows = tmp_path / "rows.jsonl"
    bcid("evaluate", config, tmp_path / "a.xdf", "--no-controls", "--labels", "all", "--holdout", 0.3, "--trials", rows)
    recorded = [json.loads(line) for line in rows.read_text().splitlines()]
    assert [(round(row["onset"], 3), row["class"]) for row in recorded] == meant
    assert recorded[1]["proba"] == pytest.approx(live[1]["proba"], abs=1e-3)


def test_biosemi_without_a_reference_is_told_so_and_with_one_its_faults_still_show():
    layout = LAYOUTS["biosemi32"]()
    assert "preprocessing.reference" in unfit(layout, path_for(layout))["reference"]
    layout.data[:, 3], layout.data[:, 6] = 7, layout.data[:, 5] + 100
    layout.data[:, 9] += sensor(0, 900, 1)[:, 0]
    layout.data[12 * RATE :][:20, 12] += 3000
    for reference in ("average", ["EX1", "EX2"]):
        path = path_for(layout, reference=reference, band=(8, 45))
        path.push(layout.data, TIME)
        window = path.cut(9)
        assert window.repaired == ("A3", "A6", "A9") and np.abs(window.data).max() < 60
        assert path.cut(11.5).reason == "artifact" and "A12" in path.cut(11.5).detail


@pytest.mark.parametrize("status", [0, 0x10_0000, 0x98_0000])
@pytest.mark.parametrize("code", [1, 2, 3, 20, 200])
def test_a_resampled_trigger_gives_its_own_code_or_names_the_cause(status, code):
    fast = np.zeros(4 * len(TIME))
    for shift in range(8):
        fast[2000 + 1001 * shift :][:40] = code
    line = (status + resample_poly(fast, 1, 4)).astype(np.float32)
    layout = Layout(amplifiers.typed([*SITES, "Trig1"]), np.column_stack((cap("colin27_1005", SITES), line)), [])
    path = path_for(layout)
    codes = [text for _, text in path.push(layout.data, TIME)]
    assert codes == [str(code)] * 8 or (not codes and "resampling" in unfit(layout, path_for(layout))["trigger"])
    assert not unfit(layout, path_for(layout, {"trigger": []}))


def test_a_smeared_trigger_is_named_by_init_and_evaluate(tmp_path):
    layout = amplifiers.usbamp()
    layout.data[:, -1] = np.convolve(port(), np.hanning(11) / 5, "same")
    notes = invoke("init", "motor_imagery", "--from", layout.write_xdf(tmp_path / "a.xdf")).stderr
    (tmp_path / "bcid.toml").write_text(bcid("init", "motor_imagery", *CLASSES))
    assert "smeared" in notes and "smeared" in bcid("evaluate", tmp_path / "bcid.toml", tmp_path / "a.xdf", code=78)


@pytest.mark.parametrize(
    "others",
    [
        (sensor(0, 0.01), sensor(0, 4, seed=2)),
        (sensor(0, 90),),
        (np.repeat(sensor(0, 5)[::10], 10, axis=0).round(),),
        (sensor(1, 0), sensor(0, 4), amplifiers.COUNT),
    ],
)
def test_sensors_in_a_stream_without_labels_are_no_electrodes(tmp_path, others):
    layout = Layout([], np.column_stack((cap("colin27_1005", SITES), *others)), [], has_trigger=False)
    table, _, notes = init(layout, tmp_path)
    assert table["stream"]["channels"] == list(range(8)) and "Is stream.channels right?" in notes
    assert "electrodes" in unfit(layout, path_for(layout)) and not unfit(layout, path_for(layout, table["stream"]))


@pytest.mark.parametrize(("last", "stream"), [("Cz", {}), ("E33", {}), ("VREF", {}), ("FCz", {"reference": "FCz"})])
def test_a_flat_reference_is_left_out_or_given_its_signal_and_never_repaired(last, stream):
    data = cap("GSN-HydroCel-32", areas=("E5", "E6"))
    layout = Layout(amplifiers.typed([*(f"E{n}" for n in range(1, 33)), last]), data - data[:, -1:], [])
    assert last not in path_for(layout, stream).electrodes
    path, sound = (path_for(layout, stream, reference="average") for _ in range(2))
    path.push(layout.data, TIME), sound.push(data, TIME)
    for start in (0, 9):
        assert path.cut(start).repaired == ()
        np.testing.assert_allclose(path.cut(start).data, sound.cut(start).data, atol=1e-3)
    assert not unfit(layout, path_for(layout, stream, reference="average"))


def test_numeric_labels_are_labels_and_numbers_without_quotes_are_indices():
    layout = amplifiers.hiamp()
    stream = {"rename": {"1": "C3", "2": "C4"}, "channels": ["2", "1", "4", 4, "#5"]}
    path = path_for(layout, stream, bads=[1], reference=["8"])
    path.push(layout.data, TIME)
    assert path.electrodes == ("C4", "C3", "4", "5", "6", "8") and path.cut(5).repaired == ("C3",)
    np.testing.assert_allclose(path.raw(0, 0, 9), layout.data[:9, [1, 0, 3, 4, 5, 7]], rtol=1e-6)
    assert path_for(layout, {"rename": {"0": "C3", "1": "C4"}}).electrodes[:3] == ("C3", "C4", "3")
    with pytest.raises(ConfigError, match="no channel named '5'"):
        make_path(
            describe(Layout(amplifiers.typed("1234678"), layout.data[:, :7], []).info("a")), {"rename": {"5": "Cz"}}
        )


def test_a_profile_keeps_the_electrodes_that_numbers_gave_it(lab):
    def electrodes_of(it):
        it.connect(channels=("1", "2", "3", "4"))
        return it.engine.stream.path.table.names

    rename = {"1": "C3", "2": "Cz"}
    new, old = lab(profile="a", stream={"rename": rename}, preprocessing={"bads": ["1"]}), lab(profile="a")
    old.restart(stream={"rename": {"#1": "C3", "#2": "Cz"}})  # As 0.1.0 read the same keys.
    for it in (new, old):
        before = electrodes_of(it)
        it.teach(["left", "right"])
        if it is old:  # That release stored only its settings.
            with (store := it.sessions.handler.store).transaction():
                store.set_facts(wiring=None, settings={"stream": {"rename": rename}})
        it.restart(stream={"rename": rename}, preprocessing={"band": [9, 28]})
        assert electrodes_of(it) == before and it.trial("left")["type"] == "prediction" and it.n_labels == 2
    assert (electrodes_of(new), electrodes_of(old)) == (("C3", "Cz", "3", "4"), ("1", "C3", "Cz", "4"))


@pytest.mark.parametrize(
    ("cues", "n_markers"), [([(at + 0.1, "1") for at in (4, 10, 14)], 6), ([(4, "1"), (7, "1")], 7)]
)
def test_a_marker_stream_hides_only_the_trigger_events_that_it_copies(tmp_path, monkeypatch, cues, n_markers):
    monkeypatch.setattr(Layout, "markers", cues)
    file = amplifiers.liveamp().write_xdf(tmp_path / "a.xdf")
    assert len(read_recording(file, StreamSettings(), wanted={"1", "2"}.__contains__).markers) == n_markers


@pytest.mark.parametrize(("lead", "n_trials"), [(0.12, 6), (-0.3, 6), (1.0, 12)])
def test_a_cue_on_the_marker_stream_and_the_trigger_is_one_trial_or_a_notice(lab, monkeypatch, lead, n_trials):
    cues = [(FIRST_CUE + 2 * index - lead, f"{code}.0") for index, code in enumerate(CODES)]
    monkeypatch.setattr(Layout, "markers", cues)
    it = lab(classes={"left": "1", "right": "2"})
    assert len(play(it, amplifiers.usbamp())) == n_trials and ("at other times" in it.notices) == (n_trials > 6)


def test_a_button_that_started_a_trial_is_named_and_init_leaves_it_out(lab, tmp_path):
    layout, it = amplifiers.liveamp(), lab(classes={"left": "1", "right": "2"})
    layout.data[:, -2] = amplifiers.changes_only(1.0 * (np.roll(port(), -RATE) == 1))
    assert len(play(it, layout)) == len(CODES) + 1 and '"STETriggerIn:1"' in it.notices
    assert init(layout, tmp_path)[0]["stream"]["trigger"] == "STETriggerIn"


def test_a_number_in_both_channels_and_rename_cannot_mean_two_channels():
    layout, rename = amplifiers.hiamp(), {"1": "C3", "2": "Cz"}
    with pytest.raises(ConfigError, match='1 is the channel labelled "2"'):
        path_for(layout, {"channels": [1, 2], "rename": rename})
    for channels in (["1", "2"], [0, 1]):
        assert path_for(layout, {"channels": channels, "rename": rename}).electrodes == ("C3", "Cz")


def test_a_unicorns_gyroscopes_are_named_where_the_settings_list_them(lab):
    layout, it = amplifiers.unicorn(), lab()
    it.restart(stream=(stream := {"channels": [*range(8), 11, 12, 13]}))
    it.engine.connect(describe(layout.info("amp")), it.now)
    assert "ch11, ch12, ch13" in it.notices and "Motion" in unfit(layout, path_for(layout, stream))["electrodes"]
