"""What the page is told, without a daemon or a socket."""

import asyncio
import json
import math

import pytest
from bcid.monitor import history
from bcid.monitor.broadcast import Broadcaster
from bcid.monitor.session_view import SessionView
from bcid.preprocessing.electrodes import positions
from bcid.protocol import events
from bcid.protocol.codec import event_body

PROBA = {"2": 0.5, "1": 0.3, "rest": 0.2}
BITS = -sum(p * math.log2(p) for p in PROBA.values())


def heard(*news, strategy="entropy", every=1.0):
    view = SessionView({"session": "s", "strategy": strategy, "classes": list(PROBA)})
    for index, event in enumerate(news):
        view.note(event_body(event, events.Envelope(index, index * every, "p", "s", "r")))
    return view


def prediction(name="a", **fields):
    return events.Prediction(name, 7.0, "2", PROBA, BITS, False, 0, 0.0, **fields)


def request(score, threshold, reason="uncertain", **target):
    return events.LabelRequest(score, threshold, "entropy", reason, 60.0, **target)


@pytest.mark.parametrize(
    ("strategy", "score", "top", "threshold"),
    [
        ("entropy", BITS, math.log2(3), 0.4),
        ("margin", 0.2, 1, 0.4),
        ("least_confidence", 0.5, 2 / 3, 0.4),
        ("a plugin", BITS, math.log2(3), None),
    ],
)
def test_score_and_threshold_share_their_units(strategy, score, top, threshold):
    view = heard(prediction(threshold=0.4), strategy=strategy).history.view()
    (point,) = view["points"]
    assert (point["score"], view["top"]) == pytest.approx((score, top), abs=1e-4)
    assert point["threshold"] == threshold


def test_a_spot_check_shows_the_gates_score_and_no_threshold():
    view = heard(prediction(threshold=0.9), request(0.9, 0.9, "spot_check", trial_id="a"))
    (point,) = view.history.view()["points"]
    assert (point["score"], point["threshold"]) == (0.9, None)


def test_a_selection_is_scored_in_place_of_its_trials():
    ended = events.SelectionEnded("menu", None, "limit", {"yes": 0.5, "no": 0.25}, 2, True)
    view = heard(prediction(selection_id="menu"), ended)
    assert [point["score"] for point in view.history.view()["points"]] == [1.5]
    view = heard(prediction(selection_id="menu"), ended, request(1.5, 1.2, selection_id="menu"))
    assert [point["threshold"] for point in view.history.view()["points"]] == [1.2]


@pytest.mark.parametrize(("every", "kept"), [(10.0, history.FEWEST), (0.5, 121), (0.01, history.MOST)])
def test_history_is_bounded(every, kept):
    view = heard(*(prediction(str(index)) for index in range(1600)), every=every)
    assert len(view.history.view()["points"]) == kept


def test_only_rejections_are_counted_as_repeats():
    flat, command = events.TrialRejected("a", 0, "flat", "C3 is flat"), events.ControlCommand("up", 0.9, 0)
    log = heard(flat, flat, flat, command, command).log
    assert [(line["text"], line["count"]) for line in log] == [("up", 1), ("up", 1), ("C3 is flat", 3)]


def test_a_trial_is_listed_once_and_the_newest_request_first():
    requests = [{"trial_id": name, "reason": "novel", "onset": 7.0, "proba": PROBA} for name in "ab"]
    items = heard().label_queue(requests, [{"trial_id": name, "onset": 3.0, "proba": PROBA} for name in "ca"])
    listed = [(item["id"], item["why"], item["time"]) for item in items]
    assert listed == [("b", "novel", 7.0), ("a", "novel", 7.0), ("c", "review", 3.0)]


def test_electrodes_lie_where_the_10_20_system_puts_them():
    found = positions(("Cz", "C3", "T4", "Fpz", "Iz", "EMG"))
    assert found[:5] == [pytest.approx(at, abs=0.005) for at in [(0, 0), (-0.4, 0), (0.8, 0), (0, 0.8), (0, -1)]]
    assert found[5] is None


def test_a_numbered_cap_has_no_places():
    assert set(positions(tuple(f"{bank}{number}" for bank in "ABCD" for number in range(1, 33)))) == {None}


def test_a_stuck_page_holds_up_no_other_and_then_gets_the_latest():
    async def scenario():
        broadcaster, unstuck, quick, slow = Broadcaster(), asyncio.Event(), asyncio.Queue(), asyncio.Queue()

        async def send_slowly(text):
            await unstuck.wait()
            await slow.put(text)

        broadcaster.post("n", 0)
        pages = [asyncio.create_task(broadcaster.relay(send)) for send in (send_slowly, quick.put)]
        for n in range(5):
            broadcaster.post("n", n)
            assert json.loads(await quick.get())["value"] == n
        unstuck.set()
        assert [json.loads(await slow.get())["value"] for _ in range(2)] == [0, 4]
        for page in pages:
            assert broadcaster.watched.is_set()
            page.cancel()
            await asyncio.wait([page])
        assert not broadcaster.watched.is_set()

    asyncio.run(scenario())
